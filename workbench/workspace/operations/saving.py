"""Saving the working network as a file of its own."""

from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import partial_path, remove, staged, unwritable
from workbench.base.formatting import count
from workbench.jobs.scheduler import JobContext
from workbench.network.source import Source, network_file
from workbench.project.recipe import Recipe
from workbench.workspace.operations.network import current_network
from workbench.workspace.operations.repair import with_exact_replacements
from workbench.workspace.outputs import check_suffix, check_unread
from workbench.workspace.requests import tasks
from workbench.workspace.state import State

_USUAL_READER = "ort-cpu"


def save_network(state: State, job: JobContext, path: Path, *, force: bool) -> Path:
    check_suffix(path, "network", (".onnx",))
    _check_free(path, state.recipe, force=force)
    network, _, blockers = with_exact_replacements(job, current_network(state, job), _USUAL_READER)
    folder = partial_path(path)
    try:
        folder.mkdir(parents=True)
        job.ask(tasks.saving.write_network, network, state.recipe.data.class_names, folder / path.name)
        # The weights of a network over 2 GB are a second file, which goes first.
        written = sorted(folder.iterdir(), key=lambda file: file.name == path.name)
        for file in written:
            _check_free(path.with_name(file.name), state.recipe, force=force)
        for file in written:
            with staged(path.with_name(file.name)) as partial:
                file.rename(partial)
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        remove(folder)
    if layers := [finding for finding in blockers if finding.op != "Input"]:  # An open shape is no fault of a file.
        job.warn(
            f"{path.name} has {count(len(layers), 'layer')} that ONNX Runtime cannot run, such as {layers[0].layer} "
            f"({layers[0].op}). If the program that reads it cannot either, repair the network and save it again."
        )
    return path


def _check_free(path: Path, recipe: Recipe, *, force: bool) -> None:
    """Even a network that was saved from here may be the only copy of a training, so none is replaced unasked."""
    sources = [file for _, file in recipe.files if isinstance(file, Source)]
    read = [(network_file(source.location), source.side_files) for source in sources]
    check_unread(path, recipe, *(main.parent / name for main, beside in read for name in (main.name, *beside)))
    if path.exists() and not force:
        raise InputError(f"{path} is already there.", "Choose another name, or replace it with --force or force=True.")
