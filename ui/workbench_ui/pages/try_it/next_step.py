"""The one click that the Try page needs next: a repair, a first int8 engine, or a rebuild."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from workbench.viewmodel import LOWER_PRECISIONS, TARGETS, Engine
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
            page.start(document.workspace.repair(target))

    return Step("Repair all", repair, lambda: " && ".join(document.command("repair", each) for each in targets))


def rebuild_step(page: Page, engine: Engine, on_done: Callable[[], object]) -> Step:
    document = page.document
    return Step(
        "Rebuild",
        lambda: page.start(document.workspace.rebuild(engine.name), lambda _: on_done()),
        partial(document.command, "rebuild", engine.name),
    )


def usual_step(page: Page, ranges: Ranges) -> Step:
    """`ranges` gives those of the sliders, from which a policy's calibration data can be made up."""
    document = page.document
    if any(engine.spec.precision in LOWER_PRECISIONS for engine in document.workspace.engines):
        return Step("Export…", partial(page.leads_to.emit, "Export"))
    if (target := _usable_target(document)) is None:
        return Step("Next: Build", partial(page.leads_to.emit, "Build"))

    def build(*_: object) -> None:
        page.start(document.workspace.build(target, "int8"), lambda engine: document.select_engine(engine.name))

    def ask_for_data() -> None:
        if suggested := ranges():
            ask_for_ranges(page, build, suggested)
        elif folder := dialogs.ask_folder(page, "Choose a folder of typical samples, to calibrate int8 on"):
            page.start(document.workspace.set_data(calibration=folder), build)

    if document.project.recipe.calibration_key is None:
        return Step("Compare with int8…", ask_for_data)
    return Step("Compare with int8", build, partial(document.command, "build", target, "int8"))


def _usable_target(document: Document) -> str | None:
    able = (name for name in _TARGETS if (found := document.availability.get(name)) is None or found.can_build)
    return next((name for name in able if not document.findings_for(name)), None)
