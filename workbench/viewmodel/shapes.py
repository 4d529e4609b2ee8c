"""An input's shape as a text to edit, and the axes in it that can have a range."""

from dataclasses import dataclass

from workbench.network.ranges import range_of
from workbench.network.tensors import TensorInfo, brief_shape_text, split_shape

__all__ = ["RangedAxis", "brief_shape_text", "editable_shape", "ranged_axes", "with_range"]


@dataclass(frozen=True)
class RangedAxis:
    number: int
    name: str
    # The word that leaves it open.
    word: str
    # What the layers make of its range, if they take only a part.
    note: str

    def ends_in(self, text: str) -> tuple[str, str]:
        """Empty where that shape leaves it open."""
        part = "".join(split_shape(text)[self.number : self.number + 1]).rpartition("=")[2]
        low, colon, high = part.partition(":")
        return (low, high) if colon else (low, low) if low.isdecimal() else ("", "")


def editable_shape(tensor: TensorInfo) -> str:
    """A range keeps its name when it is set again, so that is left out."""
    return brief_shape_text(tensor.shape or ()).replace("?", "open")


def ranged_axes(tensor: TensorInfo) -> list[RangedAxis]:
    axes = []
    for number in tensor.varying_axes:
        size = (tensor.shape or ())[number]
        word = own.name if (own := range_of(size)) else str(size or "")
        is_known = word.isidentifier() and word.isascii() and not word.startswith("unk__")
        taken = tensor.limits_of(number)
        steps = f", in steps of {taken.step}" + f" from {taken.first}" * (taken.first != taken.low)
        note = f"The layers take {taken}{steps * (taken.step > 1)}." if own and not taken.is_all_of(own) else ""
        axes.append(RangedAxis(number, word if is_known else f"Axis {number}", word if is_known else "open", note))
    return axes


def with_range(text: str, axis: RangedAxis, low: str, high: str) -> str:
    """The shape with those ends along the axis. With neither it is open, and with no low end it starts at 1."""
    parts = split_shape(text)
    parts[axis.number : axis.number + 1] = [f"{low or 1}:{high}" if low or high else axis.word]
    return " × ".join(parts)
