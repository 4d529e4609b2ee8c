"""One output as one input sweeps its range, or its map over two inputs."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget

from workbench import WorkbenchError
from workbench.charts.chart import Axis
from workbench.viewmodel import live_charts, live_samples
from workbench.viewmodel.predictions import SideBySide, Slider, Sweep, flat_values
from workbench_ui.charts.plot import Plot
from workbench_ui.pages.try_it.heat_map import ColourScale, HeatMap, coloured
from workbench_ui.widgets.controls import label, narrow_combo, set_items
from workbench_ui.widgets.layout import Card, Grow, column, frame, row


class SweepCard(Card):
    # The user has chosen other inputs to sweep.
    changed = Signal()
    # The user has picked a point: by the place of each swept value, its number.
    picked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._sliders: Sequence[Slider] = ()
        self._outputs: Sequence[str] = ()
        self._shown: tuple[Sweep, SideBySide] | None = None
        # By output value, all that its sweeps have reached. The axis takes that in, and so keeps still.
        self._reached: dict[int, tuple[float, ...]] = {}
        self.output, self.first = narrow_combo("The output to draw", 8), narrow_combo("The input to sweep", 12)
        self.second = narrow_combo("A second input, for a map", 12)
        self.output.currentIndexChanged.connect(self.draw)
        self.first.currentIndexChanged.connect(self._offer_the_others)
        self.first.currentIndexChanged.connect(self.changed)
        self.second.currentIndexChanged.connect(self.changed)
        self._and = label("and", tone="muted")
        heading = row(
            *(label("Sweep", "strong"), Grow(self.first, 3), self._and, Grow(self.second, 3)),
            *(label("to see", tone="muted"), Grow(self.output, 2)),
            gap=8,
        )
        self.plot, self.scale, self._problem = Plot(), ColourScale(), label(tone="muted", wrap=True)
        self.plot.picked.connect(lambda _, point: self.picked.emit({self.places[0]: float(f"{point.x:.7g}")}))
        self.maps = HeatMap("The network’s map"), HeatMap("The engine’s map")
        for each in self.maps:
            each.moved.connect(self._pick_on_map)
        self._maps = frame(column(Grow(row(*map(Grow, self.maps))), row(None, self.scale, None), gap=0))
        self._stack = QStackedWidget()
        for part in (self.plot, self._maps, self._problem):
            self._stack.addWidget(part)
        self.setLayout(column(heading, Grow(self._stack), gap=6, pad=(12, 8)))

    @property
    def places(self) -> tuple[int, ...]:
        """Of the one or two values to sweep."""
        chosen = (each.currentData() for each in (self.first, self.second))
        return tuple(dict.fromkeys(int(place) for place in chosen if place))

    def offer(self, sliders: Sequence[Slider], outputs: Sequence[str]) -> None:
        if (sliders, outputs) == (self._sliders, self._outputs):
            return
        self._sliders, self._outputs, self._shown, self._reached = sliders, outputs, None, {}
        inputs = {each.label: str(place) for place, each in enumerate(sliders)}
        set_items(self.first, inputs, self.first.currentData())
        self._offer_the_others()
        set_items(self.output, {name: str(place) for place, name in enumerate(outputs)}, self.output.currentData())
        for part in (self._and, self.second):
            part.setVisible(len(sliders) > 1)

    def show_sweep(self, sweep: Sweep, both: SideBySide) -> None:
        self._shown = sweep, both
        self.draw()

    def show_problem(self, error: WorkbenchError) -> None:
        self._shown = None
        self._problem.setText(f"This sweep cannot be run. {error}")
        self._stack.setCurrentWidget(self._problem)

    def draw(self) -> None:
        if self._shown is None:
            return
        (sweep, both), output = self._shown, self.output.currentIndex()
        names = [self._sliders[each.place].label for each in sweep.swept]
        if len(names) == 1:
            self._stack.setCurrentWidget(self.plot)
            curve = np.append(sweep.network[:, output], self._reached.get(output, (0,)))
            reached = self._reached[output] = curve[np.isfinite(curve)].min(), curve[np.isfinite(curve)].max()
            axes = Axis(names[0]), Axis(self.output.currentText(), includes=reached)
            self.plot.show_chart(live_charts.sweep_chart(sweep, both, output, *axes))
            return
        self._stack.setCurrentWidget(self._maps)
        tables = [table[:, ::-1, output].T for table in (sweep.network, sweep.engine) if table is not None]
        finite = np.concatenate([table[np.isfinite(table)] for table in tables])
        ends, values = (finite.min(), finite.max()) if finite.size else (0, 1), flat_values(both.sample.rows)
        across, up = ((values[each.place] - each.low) / (each.high - each.low or 1) for each in sweep.swept)
        sides = [(name, (each.low, each.high)) for name, each in zip(names, sweep.swept, strict=True)]
        for view, title, table in zip(self.maps, ("Network", both.engine_name), tables, strict=False):
            view.show_map(title, coloured(table, *ends), sides, (across, up))
        self.maps[1].setVisible(len(tables) > 1)
        self.scale.show_ends(*ends)

    def _offer_the_others(self) -> None:
        first = self.first.currentData()
        others = {each.label: str(place) for place, each in enumerate(self._sliders) if str(place) != first}
        set_items(self.second, {"no other": ""} | others, self.second.currentData())

    def _pick_on_map(self, *shares: float) -> None:
        if self._shown is not None:
            self.picked.emit(
                {
                    each.place: live_samples.along(each.low, each.high, share, self._sliders[each.place])
                    for each, share in zip(self._shown[0].swept, shares, strict=False)
                }
            )
