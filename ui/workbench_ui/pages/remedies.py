"""What can be done in one click for an engine that is poor or unchecked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench import Job
from workbench.precision.settings import LOWER_PRECISIONS
from workbench.workspace.operations.guard import has_unseen_data, is_guarded
from workbench.workspace.status import Engine
from workbench_ui.document import Document
from workbench_ui.page_states import why_files_are_wanting
from workbench_ui.pages.engines import order_of, why_it_cannot_run

_GUARD = "Keep sensitive layers in float"


@dataclass(frozen=True)
class Remedy:
    text: str
    tip: str
    start: Callable[[], Job[Any]]  # Its result is an engine, or a tuple of at most one.


def remedy_for(document: Document, engine: Engine) -> Remedy | None:
    if engine.state == "stale" or why_files_are_wanting(document):
        return None
    return _safer_build(document, engine) if engine.grade.quality == "poor" else validation_of(document, engine)


def remedied(result: Engine | tuple[Engine, ...], before: Engine) -> Engine:
    """The engine that a remedy has left."""
    return result if isinstance(result, Engine) else next(iter(result), before)


def validation_of(document: Document, engine: Engine) -> Remedy | None:
    """None unless it would give the engine a grade."""
    is_ungraded = engine.accuracy is None or any(output.read_as is None for output in engine.accuracy.outputs)
    if engine.grade.is_ticked or not is_ungraded or not document.project.recipe.data.datasets:
        return None
    if why_files_are_wanting(document) or why_it_cannot_run(document, engine):
        return None
    tip = "Compare it with the network on the project’s data."
    return Remedy("Validate", tip, partial(document.workspace.validate, engine.name))


def _safer_build(document: Document, engine: Engine) -> Remedy | None:
    spec, workspace = engine.spec, document.workspace
    if spec.precision not in LOWER_PRECISIONS or engine.build is None:
        return None
    order = order_of(engine)
    order.update(precision=spec.precision, min_agreement=None, max_error=None, plain=False)
    tip = f"Build it again in {spec.precision}, with as many layers in float as it needs so as not to be poor."
    if not is_guarded(spec):
        return Remedy(_GUARD, tip, partial(workspace.build, **order, force=True))
    if has_unseen_data(document.project.recipe, spec, engine.build):
        return Remedy(_GUARD, tip, partial(workspace.rebuild, spec.name))
    specs = (each.spec for each in workspace.engines)
    if any((each.target, each.precision, each.batch) == (spec.target, "fp32", spec.batch) for each in specs):
        return None
    order.update(precision="fp32", name=None)
    tip = "Build another engine for the same target, in the network’s own precision."
    return Remedy("Build one in fp32", tip, partial(workspace.build, **order))
