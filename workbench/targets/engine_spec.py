"""The one description of an engine. The recipe stores it, workers are sent it, and a backend builds from it."""

from pydantic import Field, JsonValue

from workbench.base.records import R, Record, parse_settings
from workbench.jobs.devices import split_device
from workbench.precision.formats import Precision


class Budget(Record):
    """What an engine has to reach on the validation data."""

    min_agreement: float | None = Field(default=None, gt=0, le=100, description="Give a percentage, such as 99.")
    max_error: float | None = Field(default=None, ge=0, allow_inf_nan=False, description="Give a size, such as 0.01.")
    # The precision that the search starts from.
    lowest: Precision = "int8"
    # Whether it may end with no layer in that precision, as when the user has named none.
    may_leave_it: bool = False
    # The grade "good", in place of a limit. It is the default of `best` for outputs that have no answers.
    is_good: bool = False

    def __str__(self) -> str:
        agreement = [] if self.min_agreement is None else [f"{self.min_agreement:g}% agreement"]
        error = [] if self.max_error is None else [f"a largest error of {self.max_error:g}"]
        return " and ".join(agreement + error + ["good quality"] * self.is_good)

    @property
    def flags(self) -> list[str]:
        limits = (("--min-agreement", self.min_agreement), ("--max-error", self.max_error))
        return [word for flag, limit in limits if limit is not None for word in (flag, f"{limit:g}")]

    def allows(self, agreement: float | None, largest_error: float) -> bool:
        agrees = self.min_agreement is None or (agreement is not None and agreement >= self.min_agreement - 1e-9)
        return agrees and (self.max_error is None or largest_error <= self.max_error)


class EngineSpec(Record):
    name: str
    target: str
    precision: Precision
    batch: int = Field(gt=0)
    device: str
    options: dict[str, JsonValue]
    budget: Budget | None = None
    # The machine that its GPU was found on, where `device` names none: `cuda:0` is another GPU on each.
    machine: str = ""
    # Keeps no layer in float for accuracy's sake.
    plain: bool = False
    # Takes pictures as uint8 in height × width × channels, and does the project's normalization itself.
    byte_input: bool = Field(default=False, exclude_if=lambda takes_bytes: not takes_bytes)

    @property
    def as_requested(self) -> "EngineSpec":
        """The search for a budget may end in a wider precision than it starts from."""
        return self.changed(precision=self.budget.lowest) if self.budget else self

    @property
    def kind(self) -> tuple[str, str, int, bool]:
        """Engines that differ in this are different engines, and one does not replace the other under its name."""
        return self.target, self.precision, self.batch, self.byte_input

    @property
    def local_device(self) -> str:
        """The device as its own machine knows it."""
        return split_device(self.device)[0]

    def is_comparable_to(self, other: "EngineSpec") -> bool:
        """Whether a difference between their times says something of their precisions."""
        mine, others = ((each.target, each.device, each.batch, each.byte_input) for each in (self, other))
        return mine == others

    def options_as(self, model: type[R]) -> R:
        """The options, checked against the target's model of them."""
        return parse_settings(model, self.options, self.target)
