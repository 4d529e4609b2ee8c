"""An answer of plain values: bars for a few, curves for a sequence, and a table for any."""

from itertools import islice, zip_longest

from PySide6.QtCore import Qt

from workbench.viewmodel import live_answers, live_charts, shape_text
from workbench.viewmodel.predictions import SideBySide, Sweep
from workbench_ui import theme
from workbench_ui.charts.plot import Plot
from workbench_ui.pages.try_it.bars import ROW_HEIGHT, Bars
from workbench_ui.widgets.controls import ElidedLabel, label, narrow_combo, set_items
from workbench_ui.widgets.layout import Card, Grow, ScrollArea, column, row
from workbench_ui.widgets.table import Column, Row, Table

_MOST_BARS_SHOWN, _MOST_ROWS = 6, 1000


class BarsCard(Card):
    """Each output's scale grows to the largest value that it has had, so that a bar moves when its value does."""

    def __init__(self) -> None:
        super().__init__()
        self.bars = Bars("The outputs", 0.3)
        self._scroll = ScrollArea("The outputs", column(self.bars, None, gap=0, pad=(6, 0)))
        self.setLayout(column(self._scroll, pad=(6, 6)))
        self.spans: dict[str, tuple[float, float]] = {}
        self._both: SideBySide | None = None

    def widen_to(self, sweep: Sweep, both: SideBySide) -> None:
        if live_answers.widen_to_sweep(self.spans, both, sweep) and self._both is not None:
            self.show_answer(self._both)

    def show_answer(self, both: SideBySide) -> None:
        self._both = both
        headings = ["Network", *([both.engine_name, "Difference"] if both.engine else [])]
        colours = (live_answers.NETWORK_COLOUR, live_answers.ENGINE_COLOUR)[: len(headings)]
        self.bars.show_rows(rows := live_answers.value_rows(both, self.spans), colours, headings)
        is_cut = len(rows) > _MOST_BARS_SHOWN
        self._scroll.setFixedHeight(int(ROW_HEIGHT * (min(len(rows), _MOST_BARS_SHOWN) + 1 + is_cut / 2)))
        self._scroll.setFocusPolicy(Qt.FocusPolicy.TabFocus if is_cut else Qt.FocusPolicy.NoFocus)


class CurvesCard(Card):
    """The channels of one output, or of an input, along its longest axis."""

    def __init__(self, name: str, *, has_legend: bool = True) -> None:
        super().__init__()
        self._has_legend = has_legend
        self._series: live_charts.Sequences = {}
        self._engine_name = ""
        self.tensor, self.channel = narrow_combo(f"{name} to draw", 12), narrow_combo(f"{name}’s channel", 10)
        self.tensor.currentIndexChanged.connect(self._draw)
        self.channel.currentIndexChanged.connect(self._draw)
        self.plot, self._title = Plot(), ElidedLabel(look="strong")
        self._keys = [label(look="small") for _ in range(live_charts.MOST_TOGETHER)]
        heading = row(self._title, self.tensor, self.channel, None, *self._keys)
        self.setLayout(column(heading, Grow(self.plot), gap=6, pad=(12, 8)))

    def show_sequences(self, series: live_charts.Sequences, engine_name: str = "") -> None:
        self._series, self._engine_name = series, engine_name
        set_items(self.tensor, {name: name for name in series}, self.tensor.currentData())
        self.tensor.setVisible(len(series) > 1)
        self._title.setVisible(len(series) == 1)
        self._draw()

    def _draw(self) -> None:
        if (name := self.tensor.currentData()) not in self._series:
            return
        expected, actual = self._series[name]
        self._title.setText(name)
        choices = live_charts.channel_choices(len(expected), has_engine=actual is not None)
        set_items(self.channel, choices, self.channel.currentData())
        self.channel.setVisible(len(choices) > 1)
        chosen = self.channel.currentData()
        self.plot.show_chart(
            live_charts.sequence_chart(name, expected, actual, int(chosen) if chosen else None, self._engine_name)
        )
        drawn = sorted(self.plot.chart.series if self.plot.chart else (), key=lambda each: each.colour or 0)
        for key, series in zip_longest(self._keys, drawn if len(drawn) > 1 and self._has_legend else ()):
            key.setVisible(series is not None)
            if series is not None:
                key.setText(f"● {series.name}")
                if key.styleSheet() != (style := f"color: {theme.series_colour(series.colour)}"):
                    key.setStyleSheet(style)


class TableCard(Card):
    def __init__(self) -> None:
        super().__init__()
        self._both: SideBySide | None = None
        self.output, self.caption = narrow_combo("The output to list", 16), ElidedLabel(look="small")
        self.output.currentIndexChanged.connect(self._fill)
        numbers = (Column(title, is_number=True, stretches=True) for title in ("Network", "Engine", "Difference"))
        self.table = Table("The outputs’ values", [Column("Value", stretches=True), *numbers])
        self.setLayout(column(row(self.output, Grow(self.caption)), Grow(self.table), gap=2, pad=(12, 8)))

    def show_answer(self, both: SideBySide) -> None:
        if both is not self._both:
            self._both = both
            set_items(self.output, {name: name for name in both.network.outputs}, self.output.currentData())
            self.output.setVisible(len(both.network.outputs) > 1)
            self._fill()

    def _fill(self) -> None:
        if (both := self._both) is None:
            return
        array = both.network.outputs[name := self.output.currentData()]
        more = f". These are its first {_MOST_ROWS:,} values. workbench predict --json gives all"
        self.caption.setText(f"{name}: {array.dtype.name}, {shape_text(array.shape)}{more * (array.size > _MOST_ROWS)}")
        cells = islice(live_answers.table_rows(both, name), _MOST_ROWS)
        self.table.show_rows([Row(each[0], each) for each in cells])
        for place in (2, 3):
            self.table.setColumnHidden(place, both.engine is None)
