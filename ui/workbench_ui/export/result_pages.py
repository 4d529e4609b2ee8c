"""The pages of the export wizard that report: what is about to be written, and how its self-test went."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QFrame, QLabel, QProgressBar, QWidget

from workbench.base import formatting
from workbench.viewmodel import Engine, ExportReport, Form, Grade, Verification
from workbench.viewmodel.engines import engine_caption
from workbench.viewmodel.usage import is_for_microcontroller
from workbench_ui.widgets.controls import ElidedLabel, IconLabel, button, enable, label, named, term
from workbench_ui.widgets.layout import Grow, ScrollArea, card, clear, column, row

_MARKS = {
    "passed": ("check-circle", "good"),
    "not run": ("alert", "warning"),
    "not checked": ("help-circle", "warning"),
    "failed": ("alert-circle", "bad"),
}
_EXPORTED = {
    "passed": "Exported, and its self-test passed",
    "not run": "Exported. Its self-test could not run here",
    "not checked": "Exported. Its self-test could not check the engine",
}
_VERIFIED = {
    "passed": "Its files are as exported, and its engine passed the self-test",
    "not run": "Its files are as exported. Its engine cannot run here",
    "not checked": "Its files are as exported. Its self-test could not check the engine",
    "failed": "The bundle failed. Export or copy it again",
}
_OWN_SAMPLES = "Whoever gets the bundle can see those samples. This holds for this export alone."
_MADE_UP = "The test vectors are made up, so the bundle holds none of your samples."


class Warnings(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self._lines, self._shown = column(gap=6), tuple[str, ...]()
        self.setLayout(self._lines)
        self.hide()

    def show_all(self, warnings: Sequence[str]) -> None:
        if tuple(warnings) != self._shown:
            self._shown = tuple(warnings)
            self.setVisible(bool(warnings))
            clear(self._lines)
            for warning in warnings:
                self._lines.addLayout(row(IconLabel("alert", "warning"), Grow(label(warning, wrap=True)), gap=8))


class ReviewPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._facts, self.warnings = column(gap=8), Warnings()
        self.with_samples = QCheckBox("Put some of my own samples in the test vectors")
        self._vectors = label(look="small", wrap=True)
        self.with_samples.toggled.connect(self._describe_vectors)
        self._describe_vectors(False)
        samples = column(self.with_samples, row(23, self._vectors, gap=0), gap=0)
        self.setLayout(column(_scrolling(column(card(self._facts), samples, self.warnings, None))))

    def _describe_vectors(self, are_own: bool) -> None:
        self._vectors.setText(_OWN_SAMPLES if are_own else _MADE_UP)

    def offer_samples(self, *, has_data: bool) -> None:
        enable(self.with_samples, None if has_data else "The project has no data.")

    def show_plan(self, engine: Engine, shown: Form, name: str, path: Path, warnings: Sequence[str]) -> None:
        timed = "Unknown, since it has never run" if engine.state == "not run" else "It is timed during the export"
        if engine.latency:
            timed = f"A median of {formatting.duration(engine.latency.p50_ms)} on {engine.latency.device}"
        if is_counted := is_for_microcontroller(engine):
            timed = str(engine.usage or "Its instructions are counted during the export")
        holds = f"{shown.holds}, model.onnx, test vectors, run.py, a README, and a manifest with each file’s SHA-256"
        clear(self._facts)
        for title, value in (
            ("Engine", ElidedLabel(f"{engine.name}  ({engine_caption(engine)})")),
            ("A run" if is_counted else "Latency", label(timed, wrap=True)),
            ("Form", ElidedLabel(f"{shown.title}, named {name}")),
            ("Holds", label(holds, wrap=True)),
            ("To", ElidedLabel(str(path), middle=True)),
        ):
            self._facts.addLayout(_fact(title, value))
        self.warnings.show_all(warnings)


class ResultPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._mark, self.headline = IconLabel("package-variant", size=22), label(look="strong", wrap=True)
        self._message, self.bar = ElidedLabel(tone="muted"), named(QProgressBar(textVisible=False), "Progress")
        self._facts, self.warnings, self._folder = column(gap=8), Warnings(), Path()
        self._show = button("Show the folder", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(self._folder)))
        heading = row(self._mark, Grow(self.headline), self._show)
        self.setLayout(
            column(_scrolling(column(card(heading, self.bar, self._message, self._facts), self.warnings, None)))
        )

    def show_progress(self, title: str, message: str, done: int, total: int) -> None:
        self._say("package-variant", "muted", title, None, ())
        self._message.setText(message)
        self.bar.setRange(0, total)
        self.bar.setValue(done)

    def show_report(self, report: ExportReport) -> None:
        manifest, test = report.manifest, report.self_test
        grade = Grade(quality=manifest.quality, reason=manifest.quality_reason)
        packages = ", ".join(manifest.requires.python_packages)
        needs = [*manifest.requires.system, f"For {'Python' if manifest.form == 'python' else 'run.py'}: {packages}"]
        facts = (
            ("Quality", str(grade)),
            ("Self-test", test.report.removesuffix("\nSelf-test passed.").removesuffix("\nSelf-test: not checked.")),
            ("Needs", "\n".join(needs)),
            ("To test it", "python run.py --self-test"),
            ("To use it", manifest.next_step),
        )
        self._say(*_verdict(test, grade, _EXPORTED), report.path, facts)
        self.warnings.show_all(manifest.warnings)

    def show_verification(self, path: Path, found: Verification) -> None:
        grade = Grade(quality=found.quality, reason=found.quality_reason)
        facts = [("Quality", str(grade))] * (found.outcome != "failed") + [("Found", found.report)]
        self._say(*_verdict(found, grade, _VERIFIED), path, facts)

    def _say(self, icon: str, tone: str, headline: str, path: Path | None, facts: Sequence[tuple[str, str]]) -> None:
        """With no path, the job is under way."""
        self._mark.show_icon(icon, tone)
        self.headline.setText(headline)
        self.warnings.show_all(())
        clear(self._facts)
        if path is not None:
            self._folder = path if path.is_dir() else path.parent
            self._facts.addLayout(_fact("Bundle", ElidedLabel(str(path), middle=True)))
        for title, text in facts:
            self._facts.addLayout(_fact(title, label(text, wrap=True, selectable=True)))
        for widget in (self.bar, self._message):
            widget.setVisible(path is None)
        self._show.setVisible(path is not None)


def _verdict(test: Verification, grade: Grade, headlines: Mapping[str, str]) -> tuple[str, str, str]:
    """An icon, its tone and a headline. A self-test shows that the bundle holds its engine, not that that is right."""
    headline = headlines[test.outcome]
    if test.outcome == "failed":
        return *_MARKS["failed"], headline
    if grade.quality == "poor":
        return "close-circle", "bad", f"{headline}. The engine is poor"
    if test.outcome == "passed" and not grade.is_ticked:
        return "help-circle", "muted", f"{headline}. The engine is unchecked"
    return *_MARKS[test.outcome], headline


def _fact(title: str, value: QLabel) -> QBoxLayout:
    caption = term(title, tone="muted")
    caption.setFixedWidth(76)
    caption.setAlignment(Qt.AlignmentFlag.AlignTop)
    return row(caption, Grow(value))


def _scrolling(content: QBoxLayout) -> ScrollArea:
    area = ScrollArea("The bundle", content)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return area
