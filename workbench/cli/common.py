"""The arguments that commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.base.errors import InputError, WorkbenchError
from workbench.cli.terminal import tell
from workbench.network.tensors import parse_shape
from workbench.targets.registry import TARGETS
from workbench.workspace.status import Engine
from workbench.workspace.workspace import Workspace

TARGET_HELP = f"One of {', '.join(TARGETS)}."

ProjectPath = Annotated[Path, Argument(metavar="PROJECT", help="A .wbproj file.", show_default=False)]
TargetName = Annotated[str, Option("--target", metavar="TARGET", help=TARGET_HELP)]
OneEngine = Annotated[
    str | None, Option("--engine", metavar="NAME", help="An engine of the project. Needed if it has several.")
]
Engines = Annotated[
    list[str] | None, Option("--engine", metavar="NAME", help="Only this engine. Can be repeated. The default is all.")
]
Batch = Annotated[int | None, Option("--batch", metavar="SIZE", help="The default is the network's own, or 1.")]
Threads = Annotated[int | None, Option("--threads", metavar="COUNT", help="Threads for engines on the CPU.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting. Can be repeated.")]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Use the workers of a Dask scheduler that you trust.")
]


@contextmanager
def opened(path: Path, cluster: str | None = None) -> Iterator[Workspace]:
    """A project that is saved afterwards if it has changed. Work that ended before a failure is kept."""
    with Workspace(path, cluster=cluster) as workspace:
        if any(work.path == workspace.path for work in Workspace.unsaved()):
            tell(f"Warning: {path.name} has work that was left unsaved. See `workbench recover`.", "yellow")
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


def engine_meant(workspace: Workspace, name: str | None) -> str:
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


def identity_of(engine: Engine) -> dict[str, object]:
    """The keys that every command's JSON gives an engine."""
    ran_in = engine.build.outcome.ran_in if engine.build else None
    spec = engine.spec.model_dump(include={"name", "target", "precision", "batch", "device"})
    return spec | {"ran_in": ran_in, "quality": engine.grade.quality, "quality_reason": engine.grade.reason}
