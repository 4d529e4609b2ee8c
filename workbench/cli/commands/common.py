"""What commands share: options, opening and saving the project, and parsing lists."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from workbench import Workspace
from workbench.base.errors import InputError, WorkbenchError
from workbench.cli.declarations import argument, option
from workbench.cli.terminal import warn
from workbench.viewmodel import TARGETS, Engine, parse_shape

TARGET_HELP = f"One of {', '.join(TARGETS)}."

ProjectPath = Annotated[Path, argument("PROJECT", "A .wbproj file.")]
TargetName = Annotated[str, option("TARGET", TARGET_HELP, "--target")]
OneEngine = Annotated[str | None, option("NAME", "An engine of the project. Needed if it has several.", "--engine")]
Engines = Annotated[
    list[str] | None, option("NAME", "Only this engine. Can be repeated. The default is all.", "--engine")
]
Batch = Annotated[int | None, option("SIZE", "The default is the network's own, or 1.", "--batch")]
Threads = Annotated[int | None, option("COUNT", "Threads for engines on the CPU.", "--threads")]
Settings = Annotated[list[str] | None, option("KEY=VALUE", "A setting. Can be repeated.", "--set")]
Cluster = Annotated[str | None, option("ADDRESS", "Use the workers of a Dask scheduler that you trust.", "--cluster")]


@contextmanager
def opened(path: Path, cluster: str | None = None, *, verbose: bool = False) -> Iterator[Workspace]:
    """A project that is saved afterwards if it has changed. Work that ended before a failure is kept."""
    with Workspace(path, cluster=cluster, verbose=verbose) as workspace:
        if any(work.path == workspace.path for work in Workspace.unsaved()):
            warn(f"{path.name} has work that was left unsaved. See `workbench recover`.")
        try:
            yield workspace
        finally:
            if workspace.is_modified:
                _save(workspace)


def _save(workspace: Workspace) -> None:
    try:
        workspace.save()
    except WorkbenchError as error:
        before = Workspace.unsaved()  # This workspace's own is listed once it is closed.
        workspace.close()
        if kept := [work for work in Workspace.unsaved() if work.path == workspace.path and work not in before]:
            error.fix = f"This command's work is kept. Save it with `workbench recover {kept[0].id} -o NEW.wbproj`."
        raise


def chosen_engine(workspace: Workspace, name: str | None) -> str:
    """The engine that was named, or else the project's only one."""
    names = [engine.name for engine in workspace.engines]
    if name is not None or len(names) == 1:
        return names[0] if name is None else name
    if not names:
        raise InputError("The project has no engines.", "Build one with `workbench build PROJECT --target TARGET`.")
    raise InputError("The project has several engines.", f"Name one with --engine: {', '.join(names)}.")


def parse_list(texts: Sequence[str] | None) -> list[str]:
    """The values of an option that can be repeated, and can have commas between values."""
    return list(dict.fromkeys(part.strip() for text in texts or () for part in text.split(",")))


def parse_pairs(texts: list[str] | None, form: str = "KEY=VALUE") -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, equals, value = text.rpartition("=") if form != "KEY=VALUE" else text.partition("=")
        if not (key and equals):
            raise InputError(f"'{text}' is not of the form {form}.", "Join the name and the value with =.")
        pairs[key.strip()] = value.strip()
    return pairs


def parse_shapes(texts: list[str] | None) -> dict[str, tuple[int | str, ...]]:
    return {name: parse_shape(text) for name, text in parse_pairs(texts, "NAME=1x3x224x224").items()}


def engine_keys(engine: Engine) -> dict[str, object]:
    """The keys that every command's JSON gives an engine."""
    ran_in = engine.build.outcome.ran_in if engine.build else None
    spec = engine.spec.model_dump(include={"name", "target", "precision", "batch", "device"})
    return spec | {
        "byte_input": engine.spec.byte_input,
        "ran_in": ran_in,
        "quality": engine.grade.quality,
        "quality_reason": engine.grade.reason,
    }
