"""What a target makes of inputs whose sizes vary: it keeps them open, needs a range for each, or needs them fixed."""

from collections.abc import Sequence

from workbench.base.errors import InputError
from workbench.network.findings import Finding
from workbench.network.ranges import range_of
from workbench.network.signature import Signature
from workbench.network.state import State
from workbench.network.tensors import TensorInfo, shape_text
from workbench.targets.spec import Target


def unsized_inputs(
    inputs: Sequence[TensorInfo], target: Target | None = None, state: State | None = None
) -> list[Finding]:
    """One finding for all of them, since one command mends them. With no target, those that none can take."""
    takes = target.takes_sizes if target else "open"
    if takes == "fixed" and state and state.cache:
        why = (
            "It is a cache that grows, and this target keeps only state of a fixed size. "
            "Build for a target that takes ranges of sizes, such as ort-cpu, cudnn, or c for a CPU."
        )
        return [Finding(layer=next(x.input for x in state.tensors if 0 in x.shape), op="Input", reason=why)]
    unsized = [tensor for tensor in inputs if not _is_taken(tensor, takes)]
    if not unsized:
        return []
    (first, *others), is_one = unsized, len(unsized) == 1
    shapes = " ".join(f"{each.name}=SIZExSIZE..." for each in unsized)
    is_ranged = takes == "fixed" and any(map(range_of, first.shape or ()))
    subject = f"the {target.name} target" if target and not target.is_emulated else "a microcontroller"
    reason = [
        f"'{first.name}' has a range of sizes, which {subject} does not take."
        if is_ranged
        else f"'{first.name}' has no fixed size: its shape is {shape_text(first.shape)}.",
        *[f"The same holds for {', '.join(repr(each.name) for each in others)}."] * (not is_one),
        "Set its shape" if is_one else "Set their shapes",
        f"on the Network page, or with `workbench shape PROJECT {shapes}`.",
        *["A size can be a range, such as 1:512."] * (takes != "fixed"),
    ]
    return [Finding(layer=first.name, op="Input", reason=" ".join(reason))]


def _is_taken(tensor: TensorInfo, takes: str) -> bool:
    try:
        sizes = [size for size in tensor.at_batch(1) if not isinstance(size, int)]
    except InputError:
        return False
    return takes == "open" or all(takes == "ranges" and range_of(size) for size in sizes)


def check_batch(signature: Signature, batch: int) -> None:
    for tensor in signature.inputs if signature.is_batched else ():
        if (own := range_of((tensor.shape or (0,))[0])) and batch not in own:
            raise InputError(
                f"A batch of {batch} is outside the range {own.low}:{own.high} of the first axis of '{tensor.name}'.",
                "Choose a batch within it, or change the range with `workbench shape`.",
            )


def notes_on_ranges(signature: Signature) -> list[str]:
    """A sentence for each range of which the network's own layers take only a part."""
    axes = ((tensor, axis) for tensor in signature.inputs for axis in tensor.varying_axes)
    limits = {own: x.limits_of(axis) for x, axis in axes if (own := range_of((x.shape or ())[axis]))}
    notes = []
    for own, taken in ((own, taken) for own, taken in limits.items() if not taken.is_all_of(own)):
        gaps = f" Not all sizes between fit, but those from {taken.first} in steps of {taken.step} do."
        notes.append(f"Of the range {own}, the network's layers take {taken}." + gaps * (taken.step > 1))
    return notes
