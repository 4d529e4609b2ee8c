"""The one click that the Try page needs next: a repair, a first int8 engine, or a rebuild."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from workbench.viewmodel import LOWER_PRECISIONS, TARGETS, Engine
from workbench.viewmodel.live_answers import is_wholly_raised
from workbench.viewmodel.predictions import InputForm
from workbench_ui import dialogs
from workbench_ui.document import Document
from workbench_ui.pages.common.make_up_dialog import ask_for_ranges
from workbench_ui.pages.common.page import Page

Ranges = Callable[[], Sequence[tuple[float, float]]]
# They run on any computer. The first is also what runs the network itself.
_TARGETS = ("ort-cpu", "c")


class Step(NamedTuple):
    title: str
    take: Callable[[], object]
    command: Callable[[], str] | None = None


def repair_step(page: Page) -> Step | None:
    """None if nothing keeps the network from running. Exact replacements are made on the spot."""
    document = page.document
    if not (findings := document.findings_for(_TARGETS[0])):
        return None
    if not any(finding.is_automatic for finding in findings):
        return Step("Next: Repair", partial(page.leads_to.emit, "Repair"))
    targets = [name for name in TARGETS if any(finding.is_automatic for finding in document.findings_for(name))]

    def repair() -> None:
        for target in targets:
            job = document.workspace.repair(target)
            job.title = "Repair all"
            page.start(job)

    return Step("Repair all", repair, lambda: " && ".join(document.command("repair", each) for each in targets))


def rebuild_step(page: Page, engine: Engine, on_done: Callable[[], object]) -> Step:
    document = page.document

    def show(_: object) -> None:
        on_done()
        _grade(page, engine.name)

    return Step(
        "Rebuild",
        lambda: page.start(document.workspace.rebuild(engine.name), show),
        partial(document.command, "rebuild", engine.name),
    )


def usual_step(page: Page, form: InputForm | None, ranges: Ranges) -> Step:
    """`ranges` gives those of the sliders, from which a policy's calibration data can be made up."""
    document = page.document
    lowered = [engine for engine in document.workspace.engines if engine.spec.precision in LOWER_PRECISIONS]
    if lowered and all(map(is_wholly_raised, lowered)):
        spec = lowered[-1].spec
        plain: dict[str, Any] = {"name": f"{spec.target}-{spec.precision}-plain", "plain": True}
        return _build_step(page, f"Compare with plain {spec.precision}", spec.target, spec.precision, plain)
    if document.engine is not None and document.engine.grade.quality == "poor":
        return Step("See the remedy on Measure", partial(page.leads_to.emit, "Measure"))
    if any(not engine.has_cost for engine in lowered):
        return Step("Next: Measure", partial(page.leads_to.emit, "Measure"))
    if lowered:
        return Step("Export…", partial(page.leads_to.emit, "Export"))
    if (target := _usable_target(document)) is None:
        return Step("Next: Build", partial(page.leads_to.emit, "Build"))
    build = _build_step(page, "Compare with int8", target, "int8", {})
    if document.project.recipe.calibration_key is not None:
        return build
    if form is not None and form.sliders:
        return Step(f"{build.title}…", lambda: ask_for_ranges(page, build.take, ranges()))
    if form is None or not form.takes_pictures:
        return Step("Add data for int8", partial(page.leads_to.emit, "Data"))

    def ask_for_pictures() -> None:
        if folder := dialogs.ask_folder(page, "Choose a folder of typical pictures, to calibrate int8 on"):
            page.start(document.workspace.set_data(calibration=folder), lambda _: build.take())

    return Step(f"{build.title}…", ask_for_pictures)


def _build_step(page: Page, title: str, target: str, precision: str, options: dict[str, Any]) -> Step:
    """The engine is shown at once, and gets its grade afterwards."""
    document = page.document

    def show(engine: Engine) -> None:
        document.choose_precision(engine.spec.precision, target)
        document.select_engine(engine.name)
        _grade(page, engine.name)

    return Step(
        title,
        lambda: page.start(document.workspace.build(target, precision, **options), show),
        partial(document.command, "build", target, precision, **options),
    )


def _grade(page: Page, name: str) -> None:
    workspace = page.document.workspace
    if any(engine.name == name and engine.accuracy is None for engine in workspace.engines):
        page.start(workspace.validate(name), quietly=True)


def _usable_target(document: Document) -> str | None:
    able = (name for name in _TARGETS if (found := document.availability.get(name)) is None or found.can_build)
    return next((name for name in able if not document.findings_for(name)), None)
