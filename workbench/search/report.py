"""What the guard of a lower precision found, and what the search for a budget found."""

import math
from dataclasses import dataclass
from operator import not_

from pydantic import Field

from workbench.base import formatting
from workbench.base.records import Record
from workbench.measure.results import Accuracy, DataUsed
from workbench.precision.formats import Precision
from workbench.precision.settings import ConversionReport, Effects, Kept
from workbench.search.confidence_bounds import too_few_samples
from workbench.targets.engine_spec import Budget
from workbench.targets.spec import BuildOutcome


class GuardReport(Record):
    """How an engine in a lower precision, with no budget, was kept from being poor."""

    precision: Precision
    # The layers that it keeps in a wider type, the most sensitive first.
    raised: tuple[Kept, ...] = ()
    # How many of each dataset the chosen candidate ran on. Empty if it is unchecked.
    samples: dict[DataUsed, int] = {}
    tried: int = 0
    unguarded: str = ""  # How the engine did before sensitive layers were raised, if any were.
    is_from_file: bool = False  # A calibration file has named the layers.
    is_flattered: bool = False  # The validation data took part in choosing them.
    is_poor: bool = False  # No candidate was better than poor.
    # Its inputs and outputs are quantized too, which no layer in float makes up for.
    rounds_ports: bool = Field(default=False, exclude_if=not_)
    why_unchecked: str = ""  # For a project that has data.
    # Of the network, calibration, pins and code that it follows from, and of the data.
    key: str = ""
    data_key: str = ""

    @property
    def sentences(self) -> list[str]:
        lines = []
        if self.is_from_file and self.raised:
            lines.append(f"The calibration file names {formatting.count(len(self.raised), 'layer')} to keep in float.")
        if self.unguarded:
            lines.append(
                f"With no sensitive layer in float it was poor, or too close to that: "
                f"{self.unguarded[0].lower()}{self.unguarded[1:]}"
            )
        if not self.samples:
            return [*lines, self.why_unchecked or "The project has no data to check its accuracy on."]
        samples = " and ".join(formatting.count(count, f"{data} sample") for data, count in self.samples.items())
        lines.append(f"It was checked on {samples}.")
        if self.is_flattered:
            lines.append("The validation data took part in choosing the layers, so it flatters the engine's grade.")
        if self.is_poor and self.rounds_ports:
            lines.append("It is poor even with its layers in float, as its inputs and outputs are int8. Drop int8_io.")
        elif self.is_poor:
            lines.append("It is poor even with all layers in float but those that are pinned. Check the pins.")
        return lines


class BudgetReport(Record):
    """Of the fastest candidate that meets the budget, or else of the closest."""

    budget: Budget
    is_met: bool
    precision: Precision
    # The layers that the search took out of that precision, the most sensitive first.
    raised: tuple[Kept, ...]
    # How many candidates ran on the validation data. The more, the more the chosen one may owe to luck.
    tried: int
    data: str
    agreement: float | None
    interval: tuple[float, float] | None
    largest_error: float | None  # None if some values could not be compared.
    time_over_fp32: float | None
    remark: str = ""
    # What those samples assure for new ones. None in a report of format version 1.
    assured_agreement: float | None = None
    assured_error: float | None = None
    samples_needed: int | None = None  # If they were too few for any lower precision to meet the budget.

    @classmethod
    def of(cls, accuracy: Accuracy, **fields: object) -> "BudgetReport":
        return cls(
            data=f"{accuracy.samples:,} {accuracy.data} samples",
            agreement=accuracy.agreement,
            interval=accuracy.interval,
            largest_error=accuracy.largest_error if math.isfinite(accuracy.largest_error) else None,
            **fields,
        )

    @property
    def reached(self) -> str:
        largest = math.inf if self.largest_error is None else self.largest_error
        error = f"a largest error of {formatting.error_size(largest)}"
        if self.agreement is None or self.interval is None:
            return f"{error} on {self.data}"
        low, high = self.interval
        return f"{self.agreement:.2f}% agreement (95% confidence: {low:.1f} to {high:.1f}) and {error} on {self.data}"

    @property
    def doubts(self) -> list[str]:
        """Why figures that lie within the budget do not meet it."""
        if self.samples_needed:
            return [too_few_samples(self.budget, self.samples_needed, self.data)]
        if self.is_met or self.largest_error is None or not self.budget.allows(self.agreement, self.largest_error):
            return []
        return [f"For new samples, those assure only {self.closest}."] if self.closest else []

    @property
    def sentences(self) -> list[str]:
        if self.samples_needed:
            return [*self.doubts, "So the engine is in fp32, which computes what the network does."]
        tried = (
            f"{formatting.count(self.tried, 'candidate')} {'was' if self.tried == 1 else 'were'} tried on that data."
        )
        time = [f"It takes {self.time_over_fp32:.2f} of fp32's time."] if self.time_over_fp32 else []
        return [
            f"It meets the budget of {self.budget}, with {self.reached}.",
            tried,
            *time,
            *filter(None, [self.remark]),
        ]

    @property
    def closest(self) -> Budget | None:
        """The strictest budget in round numbers that this candidate meets."""
        budget = self.budget
        if budget.is_good:
            return None
        if budget.min_agreement is not None:
            budget = budget.changed(
                min_agreement=min(budget.min_agreement, math.floor((self.assured_agreement or 0) * 100) / 100)
            )
        if budget.max_error is not None:
            if self.assured_error is None:
                return None
            unit = 10.0 ** (math.floor(math.log10(self.assured_error or 1)) - 1)
            budget = budget.changed(
                max_error=max(budget.max_error, float(f"{math.ceil(self.assured_error / unit) * unit:.3g}"))
            )
        return None if budget.min_agreement == 0 else budget


@dataclass(frozen=True)
class SearchResult:
    """An engine that a worker has built. One with a budget has been validated as well."""

    outcome: BuildOutcome
    written: ConversionReport
    report: BudgetReport | None = None
    accuracy: Accuracy | None = None
    effects: Effects | None = None
