"""Building engines, and the devices that they are built on."""

from collections.abc import Mapping

from workbench.base.errors import InputError
from workbench.base.machine_label import machine_label, set_machine_label
from workbench.jobs.cluster.cluster import Cluster
from workbench.jobs.job import Job
from workbench.jobs.scheduler import JobContext
from workbench.targets.spec import Availability
from workbench.workspace import status
from workbench.workspace.input_files import input_files_of
from workbench.workspace.machines import Machine, joined
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import (
    build,
    engine_specs,
    placement,
)
from workbench.workspace.requests import COMMON_IMPORTS


class BuildMethods(Methods):
    @property
    def cluster(self) -> str | None:
        return self._jobs.cluster.address if self._jobs.cluster else None

    def use_cluster(self, address: str | None) -> None:
        """Send later builds and measurements to the workers of a Dask scheduler, or with None do them here.

        The first job that needs it connects. A scheduler and its clients run each other's code.
        """
        if address is not None and not (isinstance(address, str) and address.strip()):
            raise InputError(f"{address!r} is not the address of a cluster.", "Give one such as tcp://HOST:8786.")
        self._jobs.use(None if address is None else Cluster(address.strip(), input_files_of, COMMON_IMPORTS))

    # What timings call this machine is the user's choice, and the same for every project.
    machine_label = staticmethod(machine_label)
    set_machine_label = staticmethod(set_machine_label)

    def machines(self) -> Job[tuple[Machine, ...]]:
        """This machine and each worker of the cluster, with their devices and what each target can do on them."""
        return self._jobs.submit_unqueued("Look at the devices", placement.machines)

    def doctor(self) -> Job[dict[str, Availability]]:
        """What each target can do on this machine, with the devices of the cluster added to its own."""
        return self._jobs.submit_unqueued("Look at the devices", lambda job: joined(placement.machines(job)))

    def build(
        self,
        target: str,
        precision: str | None = None,
        *,
        name: str | None = None,
        batch: int | None = None,
        device: str | None = None,
        options: Mapping[str, object] | None = None,
        min_agreement: float | None = None,
        max_error: float | None = None,
        plain: bool = False,
        byte_input: bool = False,
        force: bool = False,
    ) -> Job[status.Engine]:
        """Build an engine, calibrating first if needed. One that the cache holds is reused, unless `force`.

        The precision is fp32 unless one is named. A budget, `min_agreement` in percent or `max_error`, searches for
        the fastest mix that meets it: from the precision named upward, or else among all of the target's. With no
        budget, a lower precision keeps as many layers in float as save it from being poor, or with `plain` none.

        With `byte_input` it takes pictures as uint8 in height × width × channels, and normalizes them itself.

        It takes `force` to replace an engine of that name which has another target, precision, batch size or input.

        `device` is such as "cuda:1", "cuda:1@NAME" or "any". Builds on different devices run side by side.
        """
        state, given = self._state, dict(options or {})

        def work(job: JobContext) -> status.Engine:
            spec = engine_specs.new_spec(
                state, job, target, precision, name, batch, device, given, min_agreement, max_error, plain, byte_input
            )
            return build.build(state, job, spec, force=force)

        title = f"Build {name or ' '.join(filter(None, [target, precision]))}"
        # A search times its candidates, and so waits for the machine to be quiet.
        return self._jobs.submit(title, work, long=True, overlaps=min_agreement is None and max_error is None)

    def rebuild(self, engine: str | None = None, *, force: bool = False) -> Job[tuple[status.Engine, ...]]:
        """Build an engine again, or with no name all of them: if stale, or with `force` in any case."""
        return self._long("Rebuild", build.rebuild, engine, force=force)

    def remove_engine(self, name: str) -> None:
        self._state.edit(f"Remove {name}", lambda recipe: recipe.without_engine(name))
