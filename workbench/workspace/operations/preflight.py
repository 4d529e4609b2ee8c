"""Refusing a build that cannot work, before any slow part of it starts."""

from workbench.base.errors import InputError, WorkbenchError
from workbench.jobs.scheduler import JobContext
from workbench.network.signature import Signature
from workbench.precision.formats import QUANTIZED
from workbench.project.recipe import Data, Recipe, WorkingNetwork
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import target_named
from workbench.workspace.requests import tasks

_BLOCKERS_SHOWN = 5
_RECURRENT = ("LSTM", "GRU", "RNN", "Scan", "Loop")


def check_name_is_free(recipe: Recipe, spec: EngineSpec) -> None:
    """Other options or budgets make the same engine anew. Another target, precision, batch or input is another."""
    for other in (other for other in recipe.engines if other.name == spec.name):
        if other.kind != spec.kind:
            raise InputError(
                f"The project already has an engine named '{spec.name}': {other.target} in {other.precision}, "
                f"at batch {other.batch}{', for bytes' * other.byte_input}.",
                "Choose another name, or remove that engine. To replace it, add --force, or force=True in Python.",
            )


def unless_already_quantized(job: JobContext, network: WorkingNetwork, spec: EngineSpec) -> EngineSpec:
    """A network whose every weighted layer came quantized keeps its own scales, which is what fp32 builds."""
    if spec.precision not in QUANTIZED or spec.budget or not job.ask(tasks.repair.comes_quantized, network):
        return spec
    job.warn("The network is already quantized, so it is built with its own scales. The engine is listed as fp32.")
    return spec.changed(precision="fp32", plain=False)


def checked_signature(job: JobContext, network: WorkingNetwork, spec: EngineSpec, *, is_new: bool) -> Signature:
    """That of a network which has no blockers for the target, and suits the engine's batch size."""
    if blockers := job.ask(tasks.repair.check, network, spec.target):
        lines = [f"  {finding.layer} ({finding.op}): {finding.reason}" for finding in blockers[:_BLOCKERS_SHOWN]]
        more = [f"  and {len(blockers) - len(lines)} more."] if len(blockers) > len(lines) else []
        raise WorkbenchError(
            "\n".join([f"The network cannot be built for {spec.target}:", *lines, *more]),
            f"Mend it on the Repair page, or with `workbench repair PROJECT --target {spec.target}`.",
        )
    if target_named(spec.target).generates_code:
        slow = job.ask(tasks.repair.slow_layers, network, spec.target)[:_BLOCKERS_SHOWN]
        job.warn(*(f"'{each.layer}' ({each.op}) will be slow on {spec.target}. {each.reason}" for each in slow))
    signature = job.ask(tasks.network.signature, network)
    check_batch_fits(signature, spec.batch)
    _check_open_lengths(job, network, spec, signature, is_new=is_new)
    return signature


def check_takes_pictures(signature: Signature, data: Data) -> None:
    """For an engine that is to take bytes. Its normalization is never guessed."""
    from workbench.data.byte_input import ByteInput  # Slow to import, and seldom needed.

    ByteInput.of(signature, data.preprocessing)
    if not data.knows_preprocessing:
        raise InputError(
            "An engine that takes bytes does the project's normalization, and the project has none yet.",
            "Give it pictures on the Data page, or a preset with `workbench data PROJECT --preprocess NAME`.",
        )


def check_batch_fits(signature: Signature, batch: int) -> None:
    if signature.fixed_batch not in (None, batch):
        raise InputError(
            f"The network's batch size is fixed at {signature.fixed_batch}, so it cannot be built for {batch}."
            + ("" if signature.is_batched else " The first axis of its inputs and outputs does not count samples."),
            "Leave the batch size out, or free it with `workbench shape PROJECT INPUT=batch,...`.",
        )


def _check_open_lengths(
    job: JobContext, network: WorkingNetwork, spec: EngineSpec, signature: Signature, *, is_new: bool
) -> None:
    """A recurrent network that is built for a length of 1 forgets its state after each element of a sequence."""
    target = target_named(spec.target)
    has_a_range = any(spec.options.get(option) for option in target.range_options)
    takes_one_length = target.generates_code or (bool(target.range_options) and not has_a_range)
    for tensor in (tensor for tensor in signature.inputs if tensor.has_open_batch and not signature.is_batched):
        problem = f"The first axis of '{tensor.name}' is open and is no batch"
        fix = f"Set its length on the Network page, or with `workbench shape PROJECT {tensor.name}=SIZExSIZE...`."
        if takes_one_length and is_new and signature.mixes_rows and _is_recurrent(job, network):
            raise InputError(f"{problem}, and an engine for {target.name} takes sequences of one length.", fix)
        takes = "takes" if takes_one_length else "takes any length, but is measured at"
        job.warn(f"{problem}, so the engine {takes} a length of 1. {fix}")


def _is_recurrent(job: JobContext, network: WorkingNetwork) -> bool:
    return any(layer.op in _RECURRENT for layer in job.ask(tasks.network.describe, network).layers)
