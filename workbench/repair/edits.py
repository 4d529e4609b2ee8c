"""The edits that turn a source into the working network, and the records of their evidence and of what is on offer."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, JsonValue

from workbench.base.formatting import count
from workbench.base.records import Record
from workbench.network.source import Attachment
from workbench.network.state import Tie
from workbench.network.tensors import shape_text

# The replacements that change the whole network at once, and not only the layer that they are asked for.
_NETWORK_WIDE = {"upgrade": "Upgrade the opset", "inline": "Unpack the local functions"}


def is_network_wide(replacement: str) -> bool:
    return replacement in _NETWORK_WIDE


class Replace(Record):
    kind: Literal["replace"] = "replace"
    layer: str
    replacement: str
    # Only what the user gave. The rest is read from the layer each time, and so follows retrained weights.
    settings: dict[str, JsonValue] = {}
    file: Attachment | None = None
    # Whether the same is done to every other layer of its type that it fits.
    all_of_kind: bool = False

    def __str__(self) -> str:
        if is_network_wide(self.replacement):
            return f"{_NETWORK_WIDE[self.replacement]} for {self.layer}"
        others, origin = " and its kind" * self.all_of_kind, f" from {self.file.title}" if self.file else ""
        return f"Replace {self.layer}{others} with {self.replacement}{origin}"

    @property
    def typed_settings(self) -> dict[str, str]:
        """As the user would type them."""
        return {
            key: ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            for key, value in self.settings.items()
        }


class SetShape(Record):
    kind: Literal["shape"] = "shape"
    input: str
    shape: tuple[Annotated[int, Field(gt=0)] | str, ...]

    def __str__(self) -> str:
        return f"Set {self.input} to {shape_text(self.shape)}"


class Cut(Record):
    """Make inner tensors the inputs, the outputs, or both. An empty side stays as it is."""

    kind: Literal["cut"] = "cut"
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def __str__(self) -> str:
        sides = (("start", self.inputs), ("end", self.outputs))
        return "Cut to " + " and ".join(f"{verb} at {', '.join(names)}" for verb, names in sides if names)


class Rename(Record):
    kind: Literal["rename"] = "rename"
    old: str
    new: str

    def __str__(self) -> str:
        return f"Rename {self.old} to {self.new}"


class MakeConstant(Record):
    """One value fills the input. Several are its elements in row-major order, which an open size repeats."""

    kind: Literal["constant"] = "constant"
    input: str
    values: Annotated[tuple[int | FiniteFloat, ...], Field(min_length=1)]

    def __str__(self) -> str:
        return f"Make {self.input} the constant {', '.join(map(str, self.values[:4]))}{', …' * (len(self.values) > 4)}"


class SuppressionSettings(Record):
    min_score: float = Field(gt=0, lt=1, title="Least score", description="A box counts as found from this score.")
    overlap: float = Field(
        gt=0,
        le=1,
        title="Suppress at",
        description="A box is dropped if it shares more than this of the union with a better one of its class.",
    )
    max_boxes: int = Field(default=100, ge=1, le=300, title="Most boxes", description="How many rows the outputs have.")


class AddSuppression(SuppressionSettings):
    """Have a detector decode its boxes, and drop those that overlap a better one."""

    kind: Literal["suppress"] = "suppress"
    layout: dict[str, JsonValue]  # The fields of a Layout in a bundle's `boxes.py`.
    file: Attachment | None = None  # The anchors, if the boxes are offsets from them.

    def __str__(self) -> str:
        limits = f"score {self.min_score:g}, overlap {self.overlap:g}, up to {count(self.max_boxes, 'box', 'boxes')}"
        return f"Add decoding and suppression ({limits})"


class KeepState(Record):
    """Have engines feed outputs back to inputs. The graph stays as it is until it is run or built."""

    kind: Literal["state"] = "state"
    ties: Annotated[tuple[Tie, ...], Field(min_length=1)]
    # The most positions that a key-value cache holds. None for state of a fixed size.
    limit: int | None = Field(default=None, gt=0)
    # Tied outputs that the caller still gets.
    shown: tuple[str, ...] = ()

    def __str__(self) -> str:
        named = [f"{tie.output} to {tie.input}" for tie in self.ties]
        listed = ", ".join(named) if len(named) <= 3 else f"{named[0]} and {len(named) - 1} more"
        return f"Tie {listed}" + (f", as a cache of up to {count(self.limit, 'position')}" if self.limit else "")


Edit = Annotated[
    Replace | SetShape | Cut | Rename | MakeConstant | AddSuppression | KeepState, Field(discriminator="kind")
]


def state_in(edits: Iterable[Edit]) -> KeepState | None:
    """All the ties that these edits make, under the names that the tensors have after the last edit."""
    ties: list[Tie] = []
    shown: list[str] = []
    limit = None
    for edit in edits:
        if isinstance(edit, KeepState):
            ties, shown, limit = [*ties, *edit.ties], [*shown, *edit.shown], edit.limit or limit
        elif isinstance(edit, Rename):
            new = {edit.old: edit.new}
            ties = [Tie(**{side: new.get(name, name) for side, name in tie}) for tie in ties]
            shown = [new.get(name, name) for name in shown]
    return KeepState(ties=tuple(dict.fromkeys(ties)), limit=limit, shown=tuple(dict.fromkeys(shown))) if ties else None


def in_full(edit: Edit) -> str:
    """With a replacement's settings, such as its formula."""
    settings = edit.typed_settings if isinstance(edit, Replace) else {}
    given = "; ".join(text if key in str(edit).split()[-1:] else f"{key} = {text}" for key, text in settings.items())
    return f"{edit}: {given}" if given else str(edit)


RECORDED = "the recorded outputs"
OTHERS_KEEP_THEIR_BATCH = "The other inputs keep their batch size, so there is nothing to compare with."


class Evidence(Record):
    """How the outputs after an edit compare with what they should be."""

    verdict: Literal["same", "different", "unverified"]
    against: str = ""
    inputs: int = 0
    # None if nothing was compared, or if the two differ in shape or in being finite.
    largest_difference: float | None = None
    # Why nothing was compared, or what was found in place of a difference.
    remark: str = ""
    # The types of a replaced layer before and after, such as "FusedConv" and "Conv, Relu".
    was: str = ""
    becomes: str = ""
    # Of a replacement, the layers that it replaced. Of a recording, those that its outputs say nothing about.
    layers: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        return {"same": "Same outputs", "different": "Outputs differ", "unverified": "Unverified"}[self.verdict]

    def __str__(self) -> str:
        if self.largest_difference is None:
            return self.remark
        inputs = count(self.inputs, "input" if self.against == RECORDED else "random input")
        return f"Largest difference {self.largest_difference:.3g} on {inputs}, against {self.against}."


class OfferedSetting(Record):
    name: str
    title: str
    description: str
    value: str  # What the layer holds or its neighbours suggest, as it would be typed. Empty if the user must say.
    choices: tuple[str, ...] = ()


class Offer(Record):
    """A replacement that fits one layer."""

    name: str
    title: str
    summary: str
    settings: tuple[OfferedSetting, ...]
    is_automatic: bool  # It is exact, and needs no answer from the user.
    needs_settings: bool  # It cannot be tried until the user has given some.
    file_suffix: str = ""  # Of the file that it takes, as the setting `file`.
    others: int = 0  # How many more layers of its kind it fits.
