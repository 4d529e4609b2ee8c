"""Commands that build and run engines."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

from typer import Option

from workbench import Job
from workbench.base import formatting
from workbench.base.errors import InputError, WorkbenchError
from workbench.cli.commands.common import (
    TARGET_HELP,
    Batch,
    Cluster,
    OneEngine,
    ProjectPath,
    chosen_engine,
    engine_keys,
    opened,
    parse_list,
    parse_pairs,
)
from workbench.cli.commands.validate import show_grade
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal, print_error
from workbench.viewmodel import PRECISIONS, TARGETS, Engine, notes_on, outputs, read_arrays, shape_text, target_named

_OPTIONS = "An option of the target. Can be repeated. " + " ".join(
    f"For {name}: {', '.join(target.options.model_fields)}." for name, target in TARGETS.items()
)


@command(
    "net.wbproj --target ort-cpu",
    "net.wbproj --target cudnn --precision fp16,int8 --batch 8",
    "net.wbproj --target vulkan --precision fp16 --byte-input",
    "net.wbproj --target c --min-agreement 99 --set threads=2",
    "net.wbproj",
)
def build(
    terminal: Terminal,
    project: ProjectPath,
    target: Annotated[list[str] | None, option("TARGET,...", TARGET_HELP)] = None,
    precision: Annotated[
        list[str] | None, option("PRECISION,...", f"One of {', '.join(PRECISIONS)}. The default is fp32.")
    ] = None,
    name: Annotated[str | None, option("NAME", "The default is TARGET-PRECISION.")] = None,
    batch: Batch = None,
    device: Annotated[
        list[str] | None, option("DEVICE,...", "Such as cuda:1, vulkan:0, cuda:0@MACHINE or any.")
    ] = None,
    min_agreement: Annotated[
        float | None, option("PERCENT", "Search for the fastest mix that agrees with fp32 this often.")
    ] = None,
    max_error: Annotated[
        float | None, option("SIZE", "Search for the fastest mix whose outputs are this close to fp32's.")
    ] = None,
    calibration_file: Annotated[
        Path | None, option("FILE", "Load a calibration result file first, in place of data.")
    ] = None,
    settings: Annotated[list[str] | None, option("KEY=VALUE", _OPTIONS, "--set")] = None,
    plain: Annotated[bool, Option("--plain", help="Keep no layer in float for accuracy's sake.")] = False,
    byte_input: Annotated[
        bool, Option("--byte-input", help="Take pictures as uint8, and do the project's normalization in the engine.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Build even what the cache holds, and replace another engine of that name.")
    ] = False,
    engine_name: Annotated[str | None, option("NAME", "Rebuild only this engine.", "--engine")] = None,
    cluster: Cluster = None,
) -> None:
    """Build an engine, calibrating first if needed. With no --target, rebuild the stale ones.

    Several targets, precisions or devices give an engine for each combination.
    """
    if target is None and any(
        given is not None
        for given in (precision, name, batch, device, min_agreement, max_error, settings, plain or byte_input or None)
    ):
        raise InputError("These options describe a new engine, which needs a target.", f"Add --target. {TARGET_HELP}")
    if target is not None and engine_name is not None:
        raise InputError("--engine rebuilds an engine that the project has.", "To name a new one, give --name.")
    targets = [target_named(each).name for each in parse_list(target)]
    wanted = list(product(targets, parse_list(precision) or [""], parse_list(device) or [""]))
    if name is not None and len(wanted) > 1:
        raise InputError("One name cannot serve several engines.", "Leave --name out, or build them one by one.")
    with opened(project, cluster, verbose=terminal.verbose) as workspace:
        known = [engine.build for engine in workspace.engines]
        options = parse_pairs(settings)
        if calibration_file is not None:
            terminal.wait(workspace.load_calibration(calibration_file))
        if target is not None:
            shared = partial(workspace.build, name=name, batch=batch, options=options, force=force)
            order = partial(shared, plain=plain, byte_input=byte_input)
            jobs = [
                order(runtime, each or None, device=place, min_agreement=min_agreement, max_error=max_error)
                for runtime, each, place in wanted
            ]
            engines: Sequence[Engine] = _wait_for_all(terminal, jobs)
        elif not (engines := terminal.wait(workspace.rebuild(engine_name, force=force))):
            terminal.say("Every engine is up to date." if workspace.engines else "There are no engines. Add --target.")
    for engine in engines:
        if engine.build in known and not force:
            terminal.say(f"{engine.name} is up to date. --force builds it again.")
        else:
            show_build(terminal, engine)
    terminal.result({"engines": [engine_keys(engine) | _build_keys(engine) for engine in engines]})


@command("net.wbproj --engine c-fp32")
def remove(
    terminal: Terminal, project: ProjectPath, engine: Annotated[str, option("NAME", "An engine of the project.")]
) -> None:
    """Take an engine out of the project."""
    with opened(project) as workspace:
        workspace.remove_engine(engine)
    terminal.say(f"Removed {engine}.")
    terminal.result({"removed": engine})


@command("net.wbproj --engine c-fp32 --input in.npz --output out.npz")
def run(
    terminal: Terminal,
    project: ProjectPath,
    input_path: Annotated[Path, option("IN.npz", "An array named after each input.", "--input")],
    output_path: Annotated[Path, option("OUT.npz", "Gets an array for each output.", "--output", "-o")],
    engine: OneEngine = None,
    cluster: Cluster = None,
) -> None:
    """Run an engine on any number of samples."""
    with opened(project, cluster) as workspace:
        outputs.check_output(
            output_path, outputs.RUN_OUTPUTS, workspace.project.recipe if workspace.project else None, input_path
        )
        engine = chosen_engine(workspace, engine)
        inputs = [t.name for e in workspace.engines if e.name == engine and e.build for t in e.build.signature.inputs]
        arrays = terminal.wait(workspace.run(engine, read_arrays(input_path, next(iter(inputs), ""))))
    outputs.write_run_outputs(output_path, arrays)
    for name, array in arrays.items():
        terminal.say(f"Wrote {name} ({array.dtype.name}, {shape_text(array.shape)}) to {output_path}.")
    terminal.result({"outputs": [{"name": n, "dtype": a.dtype.name, "shape": a.shape} for n, a in arrays.items()]})


def show_build(terminal: Terminal, engine: Engine) -> None:
    if engine.build is not None:
        outcome = engine.build.outcome
        where = f"It ran on {outcome.ran_on}." if outcome.ran_on else "It was not run."
        terminal.say(f"Built {engine.name}: {outcome.ran_in}, {formatting.scaled(outcome.size_bytes, 'B')}. {where}")
        search = engine.build.search
        for note in (*((*search.sentences, *notes_on(search.raised)) if search else ()), *outcome.all_notes):
            terminal.say(f"  {note}")
        if engine.accuracy is not None:
            show_grade(terminal, engine)


def _wait_for_all(terminal: Terminal, jobs: Sequence[Job[Engine]]) -> list[Engine]:
    """A build that fails leaves the others to finish, and they are kept."""
    engines, errors = [], []
    for job in jobs:
        try:
            engines.append(terminal.wait(job))
        except WorkbenchError as error:
            errors.append(error)
    for engine in engines if errors else ():
        show_build(terminal, engine)
    for failure in errors[1:]:
        print_error(f"Error: {failure}", "red")
    if errors:
        raise errors[0]
    return engines


def _build_keys(engine: Engine) -> dict[str, object]:
    if (built := engine.build) is None:
        return {}
    kept = (*(built.search.raised if built.search else ()), *built.written.kept)
    return dict(built.outcome) | {"kept": kept, "search": built.search}
