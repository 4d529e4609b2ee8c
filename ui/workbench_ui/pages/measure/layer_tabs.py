"""The views that look inside one engine, each beside the graph: Layers, Roofline and Why."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from workbench.base import formatting
from workbench.charts.chart import Chart
from workbench.viewmodel import Engine, Snapshot, grades, groups_of, layers_chart, roofline_chart
from workbench.viewmodel.engines import why_it_cannot_run
from workbench_ui.canvas.canvas import Canvas
from workbench_ui.canvas.items import Heat
from workbench_ui.pages.common.layer_actions import LayerActions
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.engine_details import describe_layers
from workbench_ui.pages.measure.reasons import Reasons
from workbench_ui.pages.measure.step_table import StepTable, steps_of
from workbench_ui.pages.measure.tab import Tab, ViewAction
from workbench_ui.widgets.controls import button, enable, label, narrow_combo, set_items
from workbench_ui.widgets.layout import Grow, add_to, card, frame, row

_ALONE = "No other engine"
_ORDERS = ("Slowest first", "In running order")
_ABOUT_TABLE = "List each step of the engine, with the runtime's name for it and the precision that it runs in."


class _OneEngine(Tab):
    def __init__(self, page: Page, icon: str) -> None:
        super().__init__(page, icon)
        self.canvas: Canvas | None = None
        self._heated: object = None
        self._charted: tuple[object, Chart | None] = None, None

    @property
    def selected(self) -> tuple[str, ...]:
        return self.document.selected_layers

    def chart_of(self, inputs: object, make: Callable[[], Chart | None]) -> Chart | None:
        """A chart of thousands of layers is not made again for each change of the selection."""
        if inputs != self._charted[0]:
            self._charted = inputs, make()
        return self._charted[1]

    def add_beside_graph(self, widget: QWidget) -> QWidget:
        self.canvas = Canvas(self.document, is_narrow=True)
        LayerActions(self.page, self.canvas)
        self.canvas.hide()
        self.content.addWidget(both := frame(row(Grow(widget, 3), Grow(self.canvas, 2))))
        return both

    def action(self, subject: Snapshot) -> ViewAction:
        """Explaining takes the profile that is on record, so to do it again starts with a new one."""
        engine = self.engine_in(subject)
        action = self.engine_action(subject, "Explain", "explain")
        if engine is None or subject.explanation(engine).roofline is None:
            return action
        first = self.engine_action(subject, "", "profile")
        return ViewAction(
            "Explain again", [*first.jobs, *action.jobs], f"{first.command} && {action.command}", action.why_not
        )

    def refresh(self, subject: Snapshot) -> None:
        engine = self.engine_in(subject)
        super().refresh(subject)
        if self.canvas is None:
            return
        self.canvas.setVisible(self.document.summary is not None)
        if self.empty.isHidden() and engine is not None:
            self.canvas.refresh()
            # The boxes are made anew with each summary, and for each subgraph.
            if (heated := (engine.profile, id(self.canvas.view.boxes))) != self._heated:
                self._heated = heated
                self.canvas.show_heat(_heat_of(engine))

    def describe(self, subject: Snapshot) -> None:
        describe_layers(self.page, subject, self.engine_in(subject))


class LayersTab(_OneEngine):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "chart-gantt")
        self.other, self.order = narrow_combo("Engine beside it", 15), narrow_combo("Order", 15)
        self.order.addItems(_ORDERS)
        for choice in (self.other, self.order):
            choice.activated.connect(page.refresh)
        self.as_table = button("Table", page.refresh)
        self.as_table.setCheckable(True)
        add_to(self.tools, label("Beside", tone="muted"), self.other, 4, self.order, 4, self.as_table)
        self.card = self.chart_card()
        self._charts, self.table = self.add_beside_graph(self.card), StepTable(self.document)
        self._table_card = card(self.table, pad=5)
        self.content.addWidget(self._table_card)

    def action(self, subject: Snapshot) -> ViewAction:
        """Profiles those shown that have no profile, or else all of them again."""
        shown, workspace = self._shown(subject), self.document.workspace
        if len(shown) < 2:
            return self.engine_action(subject, "Profile", "profile")
        wanted = [engine for engine in shown if engine.profile is None] or shown
        return ViewAction(
            "Profile",
            tuple(partial(workspace.profile, engine.name) for engine in wanted),
            " && ".join(self.document.command("profile", engine.name) for engine in wanted),
            next(filter(None, (why_it_cannot_run(self.document, engine) for engine in wanted)), None),
        )

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        engine, slowest_first = self.engine_in(subject), self.order.currentIndex() == 0
        others = [each for each in subject.engines if each is not engine]
        set_items(self.other, {_ALONE: ""} | _items(others), self.other.currentData())
        steps = steps_of(engine) if engine else ()
        has_times = any(step.ms is not None for step in steps)
        is_table = bool(steps) and (self.as_table.isChecked() or not has_times)
        alone = None if others else "Build a second engine to compare with."
        enable(self.other, "The table is of one engine." if is_table else alone)
        enable(self.as_table, None if has_times else "Profile the engine first.", _ABOUT_TABLE)
        self._table_card.setVisible(is_table)
        self._charts.setVisible(not is_table)
        if is_table:
            self.table.show_steps(steps, slowest_first=slowest_first)
            return None
        shown = self._shown(subject)
        if not shown or (missing := [engine.name for engine in shown if engine.profile is None]):
            names = " and ".join(missing) if shown else "an engine"
            return "Not profiled yet", f"Profile runs {names}, and times each layer."
        chart = self.chart_of(
            (shown, subject, slowest_first), lambda: layers_chart(subject.engines, shown, slowest_first=slowest_first)
        )
        self.card.show_chart(chart, layers=self.document.selected_layers, engines=[each.name for each in shown])
        return None if chart else ("No times for its layers", "Its runtime did not time them one by one.")

    def _shown(self, subject: Snapshot) -> list[Engine]:
        has_other = self.other.currentIndex() > 0 and not self.as_table.isChecked()
        selected = self.engine_in(subject)
        names = [selected and selected.name, *[self.other.currentData()] * has_other]
        return [engine for name in names for engine in subject.engines if engine.name == name]


class RooflineTab(_OneEngine):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "chart-scatter-plot")
        self.card = self.chart_card()
        self.content.addWidget(self.card)

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        engine = self.engine_in(subject)
        roofline = subject.explanation(engine).roofline if engine else None
        if engine is None or roofline is None:
            return "No roofline yet", "Explain times each layer, and sets it against the most that the device can do."
        chart = self.chart_of((engine, roofline), lambda: roofline_chart(engine, roofline))
        self.card.show_chart(chart, layers=self.document.selected_layers, engines=[engine.name])
        return None if chart else ("Nothing to place", "No step of this engine has arithmetic that could be counted.")


class WhyTab(_OneEngine):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "lightbulb-outline")
        self.reasons = Reasons(self.document)
        self.add_beside_graph(self.reasons)

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        engine = self.engine_in(subject)
        explanation = subject.explanation(engine) if engine else None
        if explanation is None or not explanation.reasons:
            return "Not explained yet", "Explain says what limits each layer, and where the memory goes."
        self.reasons.show_explanation(explanation)
        return None


def _items(engines: Sequence[Engine]) -> dict[str, str]:
    return {grades.with_quality(engine.name, engine.grade): engine.name for engine in engines}


def _heat_of(engine: Engine) -> dict[str, Heat]:
    """Fused layers are as hot as each other, and the first of them has the figure."""
    groups = groups_of([engine])
    times = [group.ms(0) for group in groups]
    heat: dict[str, Heat] = {}
    longest, total = max(times, default=0) or 1, sum(times) or 1
    for group, time in zip(groups, times, strict=True):
        level = time / longest
        heat |= dict.fromkeys(group.layers, Heat(level, "fused"))
        figures = f"{formatting.duration(time)} · {formatting.percent(100 * time / total)}"
        heat |= dict.fromkeys(group.layers[:1], Heat(level, figures))
    return heat
