"""The Accuracy group: where the selected engine's answers or values are not the network's."""

from workbench.viewmodel import DatasetSample, Snapshot
from workbench_ui.pages.common.compare.differences_view import DifferencesView
from workbench_ui.pages.common.compare.pictures import Pictures
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.tab import Tab


class AccuracyTab(Tab):
    def __init__(self, page: Page, pictures: Pictures) -> None:
        super().__init__(page, "bullseye-arrow")
        self.view = DifferencesView(self.chart_card(), pictures, "Against the network")
        self.view.opened.connect(self._open)
        self.content.addWidget(self.view)
        self.corner = self.view.chooser
        self._subject: Snapshot | None = None

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        self._subject, engine = subject, self.engine_in(subject)
        differences = subject.differences(engine) if engine else None
        if engine is None or engine.accuracy is None or differences is None:
            return "Not measured yet", "Measure all compares each engine’s answers with the network’s."
        if engine.accuracy.detail is None and not differences.changed:
            return "No single samples on record", "An earlier release validated it. Measure all shows them."
        if not differences.aspects:
            return "No single samples to show", "Its outputs hold no numbers that can be set beside the network’s."
        dataset = subject.project.recipe.data.for_measuring[0]
        self.view.show_differences(differences, has_pictures=bool(dataset and dataset.has_pictures), engine=engine.name)
        return None

    def _open(self, index: int) -> None:
        engine = self.engine_in(self._subject) if self._subject else None
        if engine is not None and engine.accuracy is not None:
            # One that a search has built is not the project's until the search ends.
            is_own = any(each.name == engine.name for each in self.document.workspace.engines)
            self.document.open_in_try(DatasetSample(engine.accuracy.data, index), engine.name * is_own)
