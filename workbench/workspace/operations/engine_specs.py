"""From the arguments of `Workspace.build` to an EngineSpec, with every default filled in."""

from collections.abc import Mapping
from numbers import Integral

from workbench.base.errors import InputError
from workbench.jobs.devices import ANY, DEVICE_KINDS
from workbench.jobs.scheduler import JobContext
from workbench.precision.formats import LOWER_PRECISIONS, PRECISIONS, Precision, unknown_precision
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import TARGETS, target_named
from workbench.targets.spec import Target
from workbench.workspace.operations.budget import budget_of
from workbench.workspace.operations.network import current_network
from workbench.workspace.operations.placement import checked_device
from workbench.workspace.requests import tasks
from workbench.workspace.state import State

LARGEST_BATCH = 65536


def new_spec(
    state: State,
    job: JobContext,
    target_name: str,
    precision: str | None,
    name: str | None,
    batch: int | None,
    device: str | None,
    options: Mapping[str, object],
    min_agreement: float | None,
    max_error: float | None,
    plain: bool,
    byte_input: bool = False,
) -> EngineSpec:
    target = target_named(target_name)
    chosen = "fp32" if precision is None else _checked_precision(target, precision)
    check_batch(batch)
    if name is not None and not (name.strip() and name.isprintable()):
        raise InputError(f"{name!r} cannot name an engine.", "Use one line of text.")
    budget = budget_of(target, precision, min_agreement, max_error)
    if budget and plain:
        raise InputError("A budget keeps layers in float, and a plain build keeps none.", "Ask for one or the other.")
    device = checked_device(target, device or (ANY if job.cluster else target.default_device))
    spec = target.engine_spec(budget.lowest if budget else chosen, device=device).changed(
        options=target.checked_options(options), budget=budget, plain=plain and chosen in LOWER_PRECISIONS
    )
    batch = int(batch or job.ask(tasks.network.signature, current_network(state, job)).fixed_batch or 1)
    name = name or default_name(
        target.name, spec.precision, batch, device, has_budget=bool(budget), byte_input=byte_input
    )
    return spec.changed(name=name, batch=batch, byte_input=bool(byte_input))


def default_name(
    target: str, precision: str, batch: int, device: str = "", *, has_budget: bool = False, byte_input: bool = False
) -> str:
    """Such as `cudnn-fp16-bytes-b8-cuda1-gpubox`. It leaves out a batch of 1 and the first device of a kind."""
    local, _, machine = device.partition("@")
    gpu = "" if local in (ANY, *(kind.first_device for kind in DEVICE_KINDS.values())) else local.replace(":", "")
    parts = (
        target,
        "mixed" if has_budget else precision,
        "bytes" * bool(byte_input),
        f"b{batch}" * (batch > 1),
        gpu,
        machine,
    )
    return "-".join(filter(None, parts))


def check_batch(batch: int | None) -> None:
    if batch is not None and not (isinstance(batch, Integral) and 1 <= batch <= LARGEST_BATCH):
        raise InputError(f"A batch of {batch!r} cannot be used.", f"Give a number from 1 to {LARGEST_BATCH}.")


def _checked_precision(target: Target, precision: str) -> Precision:
    if (known := next((each for each in PRECISIONS if each == precision), None)) is None:
        raise unknown_precision(precision, target.precisions)
    if known not in target.precisions:
        others = [other.name for other in TARGETS.values() if known in other.precisions]
        hint = f", or build {known} for {', '.join(others)}" if others else ""
        raise InputError(
            f"{target.name} has no precision '{known}'. {target.lacks.get(known, '')}".rstrip(),
            f"Choose from {', '.join(target.precisions)}{hint}.",
        )
    return known
