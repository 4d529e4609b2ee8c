"""The machines that a workspace can use, and what each target can do on them."""

from collections.abc import Sequence

from workbench.base.records import Record
from workbench.bundle.jdk import Jdk
from workbench.jobs.devices import CUDA_KIND, LOCAL, kind_of, on_machine
from workbench.precision.formats import Precision
from workbench.targets.spec import Availability, Device, Target


class Machine(Record):
    """This one, which is named "local", or a worker of the cluster."""

    name: str
    # By target. While a cluster is in use, each device's id ends in the name of its machine.
    targets: dict[str, Availability] = {}
    # Why it could not be looked at.
    problem: str = ""
    # For the form java. It is looked for on this machine only.
    jdk: Jdk | None = None

    @property
    def is_local(self) -> bool:
        return self.name == LOCAL

    @property
    def devices(self) -> list[Device]:
        """Those that some target can run on."""
        found = {device.id: device.changed(cannot_run={}) for each in self.targets.values() for device in each.devices}
        return sorted(found.values(), key=lambda device: (len(device.id), device.id))

    @property
    def gpus(self) -> list[Device]:
        """Each GPU once, though CUDA and Vulkan may both list it. A software driver is none."""
        listed = [device for device in self.devices if kind_of(device.id).is_gpu and not device.is_software]
        of_cuda = {device.name for device in listed if kind_of(device.id) is CUDA_KIND}
        return [device for device in listed if kind_of(device.id) is CUDA_KIND or device.name not in of_cuda]

    def targets_on(self, device: Device) -> list[str]:
        return [name for name, found in self.targets.items() if device.id in [each.id for each in found.devices]]

    def with_full_ids(self) -> "Machine":
        def named(found: Availability) -> Availability:
            devices = (device.changed(id=on_machine(device.id, self.name)) for device in found.devices)
            return found.changed(devices=tuple(devices))

        return self.changed(targets={name: named(found) for name, found in self.targets.items()})


def joined(machines: Sequence[Machine]) -> dict[str, Availability]:
    """What each target can do on the first machine, with the devices of the others added to its own."""
    targets = {}
    for name, here in machines[0].targets.items() if machines else ():
        everywhere = [machine.targets[name] for machine in machines if name in machine.targets]
        devices = tuple(device for found in everywhere for device in found.devices)
        targets[name] = here.changed(devices=devices, can_build=any(found.can_build for found in everywhere))
    return targets


def precisions_of(target: Target, found: Availability) -> list[Precision]:
    """Those that at least one device can run, or with no device all that the target builds."""
    runnable = [each for each in target.precisions if any(each not in device.cannot_run for device in found.devices)]
    return runnable or list(target.precisions)


def details_of(target: Target, found: Availability) -> list[str]:
    """A target's versions and limits, a line for each."""
    lines = [", ".join(f"{part} {version}" for part, version in found.versions.items())]
    if tools := found.microcontrollers:
        versions = ", ".join(f"{part} {version}" for part, version in tools.versions.items())
        lines.append(f"For microcontrollers: {'. '.join(filter(None, (versions, tools.missing)))} {tools.fix}".strip())
    lines += [f"No {precision}. {why}" for precision, why in target.lacks.items()]
    lines += [f"On {device.id}, {why}" for device in found.devices for why in device.cannot_run.values()]
    others = {device.partition(": ")[0]: why for device, why in found.unusable.items() if why != found.missing}
    return [line for line in (*lines, *(f"Not on {device}. {why}" for device, why in others.items())) if line]
