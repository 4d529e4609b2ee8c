"""Relinking files that have moved, and clearing the cache."""

from pathlib import Path

from workbench.base.errors import InputError
from workbench.jobs.scheduler import JobContext
from workbench.network.builtin import is_builtin
from workbench.project.file import read_project
from workbench.project.file_search import Finder
from workbench.project.links import Link, Linked, is_at, is_missing, with_locations
from workbench.project.stopped_runs import stopped_runs
from workbench.project.unsaved import unsaved_recipes
from workbench.workspace.state import State


def relink(state: State, job: JobContext, place: Path | None, *, preview: bool) -> tuple[Link, ...]:
    """A file that has changed is looked for only in `place`: near the project, new content is likelier meant."""
    if place is not None and not place.exists():
        raise InputError(f"There is no folder or file {place}.", "Give one of the files, or a folder that holds them.")

    job.progress("Checking the project's files")
    linked = [(role, item) for role, item in state.recipe.files if not is_builtin(item.location)]
    missing = [item for _, item in linked if is_missing(item)]
    changed = [item for _, item in linked if item not in missing and not is_at(item, Path(item.location))]
    job.progress("Looking for them")
    found: dict[str, str] = {}
    if place is not None:
        (finder := Finder(missing + changed, job.stop_if_cancelled)).look_in(place)
        found = finder.found
    (finder := Finder([item for item in missing if item.location not in found], job.stop_if_cancelled)).look_near(
        state.path
    )
    found |= finder.found
    if not preview:
        state.edit("Relink files", lambda recipe: with_locations(recipe, lambda old: found.get(old, old)))

    def link(role: str, item: Linked) -> Link:
        usual = Link(role=role, location=item.location, state="in place")
        if item.location in found:
            return usual.changed(state="moved", found=found[item.location])
        return usual.changed(state="missing" if item in missing else "changed" if item in changed else "in place")

    return tuple(dict.fromkeys(link(role, item) for role, item in linked))


def clean(state: State, *, preview: bool) -> int:
    """What the saved project or another program's unsaved work needs stays too.

    Trained networks cannot be made again, and always stay. A checkpoint goes once its network is not the project's.
    """
    recipes = [state.recipe]
    if state.path is not None:
        recipes += unsaved_recipes(state.path)
        recipes += [read_project(state.path).recipe] if state.path.exists() else []
    keys = {each.network.key for each in recipes}
    stopped = stopped_runs(state.stages) if state.may_have_stages else []
    stranded = [run for run in stopped if run.state.began_with not in keys]
    size = sum(run.size for run in stranded)
    for run in () if preview else stranded:
        run.delete()
    return size + state.cache.clean({key for each in recipes for key in each.cache_keys}, preview=preview)
