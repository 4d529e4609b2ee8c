"""An engine whose settings are still being chosen: its name, its devices, and what would keep it from building."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.jobs.devices import ANY, LOCAL, split_device
from workbench.network.signature import Signature
from workbench.network.summary import NetworkSummary
from workbench.precision.formats import QUANTIZED, Precision
from workbench.search.confidence_bounds import samples_needed, too_few_samples
from workbench.targets.engine_spec import Budget
from workbench.targets.registry import TARGETS
from workbench.targets.spec import Target
from workbench.viewmodel.state import UNREADABLE, ViewState
from workbench.workspace.operations.engine_specs import default_name
from workbench.workspace.status import Engine


@dataclass(frozen=True)
class EngineDraft:
    state: ViewState
    target: Target
    precision: str
    batch: int
    device: str
    has_budget: bool
    is_left_to_bundle: bool
    byte_input: bool = False

    @property
    def default_name(self) -> str:
        return default_name(
            self.target.name,
            self.precision,
            self.batch,
            self.device,
            has_budget=self.has_budget,
            byte_input=self.byte_input,
        )

    @property
    def why_not(self) -> str | None:
        """Why it cannot be built, if that is known beforehand."""
        state, target = self.state, self.target
        if state.failure:
            return UNREADABLE
        if state.findings.get(target.name):
            return f"The network has blockers for {target.title}."
        if reason := why_unusable(state, target):
            return reason
        if self.needs_data:
            return f"{self.precision} needs calibration data."
        if self.byte_input and not state.project.recipe.data.knows_preprocessing:
            return "Byte input needs the project’s preprocessing, which is set on the Data page."
        return None

    @property
    def needs_data(self) -> bool:
        return self.precision in QUANTIZED and self.state.project.recipe.calibration_key is None

    def engine_in_the_way(self, name: str) -> Engine | None:
        """One of the same name and another target, precision, batch or input, which the new one would replace."""
        kind = self.target.name, self.precision, self.batch, self.byte_input
        for spec, engine in zip(self.state.project.recipe.engines, self.state.workspace.engines, strict=False):
            if spec.name == (name or self.default_name) and spec.kind != kind:
                return engine
        return None


def fixed_batch(summary: NetworkSummary) -> int | None:
    return Signature(inputs=summary.inputs, outputs=summary.outputs).fixed_batch


def can_take_bytes(state: ViewState) -> bool:
    """Whether an input looks like a picture of floats. Only the build can tell for sure."""
    has_images, inputs = state.project.recipe.data.has_images, state.summary.inputs if state.summary else ()
    shapes = [tensor.shape or () for tensor in inputs if tensor.dtype.startswith("float")]
    return any(has_images or (len(shape) > 3 and bool({shape[-3], shape[-1]} & {1, 3})) for shape in shapes)


def must_defer(state: ViewState, target: Target) -> bool:
    """Whether the only way to build for it is to leave that to the exported bundle."""
    found = state.availability.get(target.name)
    return bool(target.deferring_option) and found is not None and not found.can_build


def why_unusable(state: ViewState, target: Target) -> str | None:
    found = state.availability.get(target.name)
    if found is None or found.can_build or target.deferring_option:
        return None
    return f"{found.missing} The Devices list says how to get what is missing."


def usable_target(state: ViewState) -> Target:
    """The chosen one if it can be built for, or else the first that can. Those with the precision come first."""
    targets = [TARGETS[state.target], *TARGETS.values()]
    return min(targets, key=lambda each: (bool(why_unusable(state, each)), state.precision not in each.precisions))


def precisions_on(state: ViewState, target: Target, device: str) -> list[Precision]:
    """Those of the target that the device can run."""
    found = state.availability.get(target.name)
    lacking = next((each.cannot_run for each in found.devices if each.id == device), {}) if found else {}
    return [precision for precision in target.precisions if precision not in lacking]


def device_choices(state: ViewState, target: Target) -> dict[str, str]:
    """Each choice's text and device."""
    found = state.availability.get(target.name)
    if found is None or not found.devices:
        # An engine that can only be built is built here, whether or not there is a cluster.
        return {"None here": f"@{LOCAL}" if state.cluster else ""}
    devices = {f"{device.id} · {device.name}": device.id for device in found.devices}
    if any(split_device(device)[1] for device in devices.values()):
        return {"Any of the cluster": ANY} | devices
    return devices | ({"Any that is free": ANY} if len(devices) > 1 and not state.cluster else {})


def too_few_samples_for(agreement: float | None, engines: Sequence[Engine]) -> str:
    """A warning, or nothing. It takes a validated engine to show how many answers a sample has."""
    accuracy = next((engine.accuracy for engine in engines if engine.accuracy), None)
    if not (agreement and 0 < agreement <= 100 and accuracy) or accuracy.agreement is None or accuracy.data == "random":
        return ""
    needed = samples_needed(budget := Budget(min_agreement=agreement), accuracy)
    return too_few_samples(budget, needed, f"{accuracy.samples:,} {accuracy.data} samples") if needed else ""
