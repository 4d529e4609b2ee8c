"""What each engine takes of a microcontroller, whether that fits the user's limits, and where its instructions go."""

from functools import partial

from PySide6.QtWidgets import QLineEdit

from workbench.base import formatting
from workbench.viewmodel import Engine, Snapshot, facts
from workbench.viewmodel.engines import ran_in
from workbench.viewmodel.usage import (
    NOT_CYCLES,
    RESOURCES,
    Limits,
    Resource,
    Usage,
    amount_text,
    is_for_microcontroller,
    limit_text,
)
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.engine_details import begin_with_engine
from workbench_ui.pages.measure.tab import Tab
from workbench_ui.widgets.controls import label, named, set_help
from workbench_ui.widgets.layout import Grow, add_to, card, column, row
from workbench_ui.widgets.table import Cell, Column, Row, Table

_ABOUT: dict[Resource, str] = {
    "instructions": "Those of one run, as counted under QEMU. They are not cycles",
    "flash": "The code and the weights",
    "ram": "The arena, the inputs and the outputs. Its limit has to hold the stack too",
    "stack": "How deep a run goes",
}
_EXAMPLES: dict[Resource, str] = {"instructions": "2.5M", "flash": "256 KiB", "ram": "64 KiB", "stack": "2 KiB"}
_ENGINE_COLUMNS = (
    Column("Engine", stretches=True),
    Column("Core"),
    *(Column(title, True, _ABOUT[resource]) for resource, title in RESOURCES.items()),
    Column("Fits", tip="Whether it keeps to the limits"),
)
_STEP_COLUMNS = (
    Column("Layers", stretches=True, tip="Those of the network that one step of the engine computes"),
    Column("Kernel", tip="What computes the step"),
    Column("Runs in"),
    Column("Instructions", True, _ABOUT["instructions"]),
    Column("Share", True),
)
_NONE_BUILT = (
    "No engine for a microcontroller",
    "On the Build page, choose the target C, and under Advanced set Instructions to cortex-m4 or cortex-m55.",
)


class MicrocontrollerTab(Tab):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "chip")
        self.fields = {resource: self._field(resource) for resource in RESOURCES}
        self.engines = Table("Engines for microcontrollers", _ENGINE_COLUMNS, most_rows_shown=4)
        self.steps = Table("Instructions of each step", _STEP_COLUMNS)
        self.engines.chosen.connect(self.document.select_engine)
        self._limits: Limits | None = None
        fields = (
            Grow(
                column(
                    label(f"Limit of {title if title == 'RAM' else title.lower()}", "small"), self.fields[each], gap=3
                )
            )
            for each, title in RESOURCES.items()
        )
        self._steps_card = card(self.steps, pad=5)
        add_to(self.content, card(row(*fields, pad=(8, 4)), self.engines, pad=5, gap=4), Grow(self._steps_card))

    def engine_in(self, subject: Snapshot) -> Engine | None:
        """The selected one, if it is for a microcontroller, and otherwise the first that is."""
        own, selected = list(filter(is_for_microcontroller, subject.engines)), super().engine_in(subject)
        return selected if selected in own else next(iter(own), selected)

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        limits, engine = subject.project.recipe.limits, self.engine_in(subject)
        if engine is None or not is_for_microcontroller(engine):
            return _NONE_BUILT
        if limits != self._limits:
            self._limits = limits
            for resource, field in self.fields.items():
                field.setText(limit_text(resource, limits.of(resource)))
        engines = enumerate(subject.engines)
        self.engines.show_rows([_row(index, each, limits) for index, each in engines if is_for_microcontroller(each)])
        self.engines.follow(engine.name)
        self.steps.show_rows(_step_rows(engine.usage) if engine.usage else [])
        return None

    def describe(self, subject: Snapshot) -> None:
        begin_with_engine(self.page, engine := self.engine_in(subject))
        if engine is None or not is_for_microcontroller(engine) or engine.build is None:
            return
        details = self.page.details
        details.add(4)
        if engine.usage is None:
            details.remarks("muted", "Measure all counts its instructions and its memory.")
            return
        if excess := subject.project.recipe.limits.excess_of(engine.usage):
            details.remarks("warning", f"It does not fit: {excess}.")
        details.pairs([*facts.usage_facts(engine.usage), ("Runs in", ran_in(engine))])
        details.add(4)
        details.remarks("muted", NOT_CYCLES)

    def _field(self, resource: Resource) -> QLineEdit:
        field = named(QLineEdit(placeholderText=f"Such as {_EXAMPLES[resource]}"), f"Limit of {RESOURCES[resource]}")
        set_help(field, f"{_ABOUT[resource]}. Leave it empty for no limit.")
        field.editingFinished.connect(partial(self._set_limit, resource))
        return field

    def _set_limit(self, resource: Resource) -> None:
        if (field := self.fields[resource]).isModified():
            field.setModified(False)
            self.page.start(self.document.workspace.set_limits(**{resource: field.text()}))


def _row(index: int, engine: Engine, limits: Limits) -> Row:
    name, usage, absent = Cell(engine.name, dot=index), engine.usage, Cell(formatting.ABSENT, "muted")
    if usage is None:
        return Row(engine.name, [name, Cell("Not measured", "muted"), *[absent] * (len(RESOURCES) + 1)])
    exceeded = limits.exceeded_by(usage)
    figures = (
        Cell(amount_text(each, usage.of(each)), "warning" * (each in exceeded), f"{usage.of(each):,}")
        for each in RESOURCES
    )
    excess = Cell("No", "warning", f"It does not fit: {limits.excess_of(usage)}.")
    fits = {True: Cell("Yes", "good"), False: excess, None: Cell("No limits", "muted")}[engine.fits]
    return Row(engine.name, [name, usage.core, *figures, fits])


def _step_rows(usage: Usage) -> list[Row]:
    return [
        Row(
            str(number),
            [
                ", ".join(step.layers) or Cell("Between layers", "muted"),
                Cell(step.name, "muted"),
                step.precision,
                f"{step.instructions:,}",
                formatting.percent(100 * step.instructions / usage.instructions),
            ],
        )
        for number, step in enumerate(usage.steps)
    ]
