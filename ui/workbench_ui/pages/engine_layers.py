"""The layers of a built engine, as its runtime reports them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from workbench import Job, wording
from workbench.targets.spec import EngineLayer
from workbench.workspace.status import Engine
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.widgets.basics import ElidedLabel, button, card, column, enable, frame, label, row
from workbench_ui.widgets.messages import Banner, EmptyState
from workbench_ui.widgets.table import Cell, Column, Row, Table


class LayersDialog(QDialog):
    def __init__(self, document: Document, engine: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Layers of {engine}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(860, 560)
        self._document, self._engine = document, engine
        self._job: Job[Engine] | None = None
        self._subtitle, self.banner = ElidedLabel(tone="muted"), Banner()
        self._profile = button("Profile", self._start, "main")
        self.table = Table(
            "Layers of the engine",
            [
                Column("Layers", stretches=True, tip="Those of the network that one step of the engine computes"),
                Column("Step", stretches=True, tip="The runtime's own name for it"),
                Column("Runs in"),
                Column("Time", True, tip="Under the profiler, which slows a run"),
                Column("Share", True),
            ],
        )
        self._filled = card(self.table, pad=5)
        self._empty = EmptyState("timer-outline", "Not profiled yet", "Profile runs it, and times each of its steps.")
        heading = row(label("Layers", "title"), self._subtitle, None, button("Close", self.accept), self._profile)
        layout = column(heading, self.banner, self._filled, self._empty, pad=theme.PAD)
        layout.setStretch(2, 1)
        layout.setStretch(3, 1)
        self.setLayout(column(frame(layout, "page")))
        document.changed.connect(self._refresh)
        self._refresh()

    def _start(self) -> None:
        self._job = self._document.workspace.profile(self._engine)
        self.banner.hide()
        # By way of the document, since the job can outlast this dialog.
        self._document.jobs.watch(self._job, on_end=self._document.changed.emit)
        self._refresh()

    def _refresh(self) -> None:
        if (job := self._job) is not None and job.has_ended:
            self._job = None
            if job.state == "failed" and job.error:
                self.banner.show_error(job.error)
        engine = next((each for each in self._document.workspace.engines if each.name == self._engine), None)
        layers = engine.build.outcome.layers if engine and engine.build else ()
        self._subtitle.setText(" · ".join(filter(None, [self._engine, engine.ran_on if engine else ""])))
        enable(self._profile, "It is being profiled." if self._job else None)
        self._filled.setVisible(bool(layers))
        self._empty.setVisible(not layers)
        total = sum(layer.ms or 0 for layer in layers)
        self.table.show_rows([Row(str(index), _cells(layer, total)) for index, layer in enumerate(layers)])


def _cells(layer: EngineLayer, total_ms: float) -> list[Cell | str]:
    return [
        ", ".join(layer.layers) or wording.ABSENT,
        Cell(layer.name, "muted"),
        Cell(layer.runs_in or wording.ABSENT, "warning" if layer.on_cpu else ""),
        wording.ABSENT if layer.ms is None else wording.duration(layer.ms),
        wording.percent(100 * layer.ms / total_ms if layer.ms is not None and total_ms else None),
    ]
