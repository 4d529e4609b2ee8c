"""The gate's report: a check for each edit, and for each engine's accuracy, latency and memory."""

from typing import Literal

from workbench.base.records import Record

Outcome = Literal["passed", "failed", "skipped"]
Kind = Literal[
    "edit", "recording", "engine", "accuracy", "latency", "memory", "instructions", "flash", "ram", "stack", "limits"
]


class Check(Record):
    subject: str  # An engine's name, or an edit.
    kind: Kind
    outcome: Outcome
    # The figures that were compared, as they are shown. Empty where there are none.
    baseline: str = ""
    now: str = ""
    # What was allowed, or why it failed or was skipped.
    detail: str = ""

    def __str__(self) -> str:
        figures = f"{self.baseline} before, {self.now} now. " if self.baseline else ""
        return f"{figures}{self.detail}".strip()


class GateReport(Record):
    baseline: str  # The name of its file.
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return not self.having("failed")

    def having(self, outcome: Outcome) -> list[Check]:
        return [check for check in self.checks if check.outcome == outcome]

    @property
    def headline(self) -> str:
        outcomes: tuple[Outcome, ...] = ("failed", "passed", "skipped")
        counts = ", ".join(f"{len(some)} {outcome}" for outcome in outcomes if (some := self.having(outcome)))
        return f"The gate {'passed' if self.passed else 'failed'} against {self.baseline}: {counts}."
