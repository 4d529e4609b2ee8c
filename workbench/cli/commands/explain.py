"""Commands that say why an engine is as fast as it is, and what other GPUs would do."""

from typing import Annotated

from typer import Option

from workbench import Workspace
from workbench.base import formatting
from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.cli.commands.common import Batch, Cluster, Engines, ProjectPath, Settings, opened, parse_pairs
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal, warn
from workbench.viewmodel import FORMATS, RATED, Explanation, Roofline, own_file, own_gpus, rate


@command("net.wbproj --engine c-int8 --steps")
def explain(
    terminal: Terminal,
    project: ProjectPath,
    names: Engines = None,
    steps: Annotated[bool, Option("--steps", help="Also list each step on the roofline.")] = False,
    cluster: Cluster = None,
) -> None:
    """Say what limits an engine's speed, and where its memory goes."""
    with opened(project, cluster) as workspace:
        found = [terminal.wait(workspace.explain(name)) for name in names or ()] or _explain_all(terminal, workspace)
    for number, explanation in enumerate(found):
        if number:
            terminal.say()
        _show(terminal, explanation)
        if steps and explanation.roofline:
            terminal.say()
            _show_steps(terminal, explanation.roofline)
    terminal.result(
        {"engines": [{"name": each.engine, "reasons": each.reasons, "roofline": each.roofline} for each in found]}
    )


def _explain_all(terminal: Terminal, workspace: Workspace) -> list[Explanation]:
    """One that is stale or cannot run is left out, unless they all are."""
    if not workspace.engines:
        raise InputError(
            "The project has no engines.",
            "Build one with `workbench build PROJECT --target T`. `workbench estimate` needs none.",
        )
    done, failures = set(), []
    # The narrowest come first, since they are timed in turns with the wider ones.
    for engine in sorted(workspace.engines, key=lambda engine: FORMATS[engine.spec.precision].bytes):
        try:
            done.add(terminal.wait(workspace.explain(engine.name)).engine)
        except Cancelled:
            raise
        except WorkbenchError as error:
            failures.append(error)
    if not done:
        raise failures[0]
    for failure in failures:
        warn(f"Left out: {failure.problem}")
    return [workspace.explanation(engine.name) for engine in workspace.engines if engine.name in done]


def _show(terminal: Terminal, explanation: Explanation) -> None:
    roofline = explanation.roofline
    terminal.say(explanation.engine + (f", on {roofline.device}" if roofline else ""), "bold")
    for reason in explanation.reasons:
        terminal.say(f"- {reason.text}")


def _show_steps(terminal: Terminal, roofline: Roofline) -> None:
    rows = [
        [
            step.title,
            step.precision,
            step.limit or formatting.ABSENT,
            formatting.scaled(step.operations),
            formatting.scaled(step.bytes, "B"),
            rate(step.operations_per_s) if step.operations_per_s else formatting.ABSENT,
            formatting.duration(step.ms),
            formatting.ABSENT if step.floor_ms is None else formatting.duration(step.floor_ms),
        ]
        for step in roofline.steps
    ]
    terminal.table(
        ["Step", "Runs in", "Limit", "Operations", "Data moved", "Rate", "Time", "Roofline bound"], rows, numbers_from=3
    )


@command("net.wbproj --batch 8", 'net.wbproj --gpu "RTX 3090" --gpu "RTX 4090"', "net.wbproj --training")
def estimate(
    terminal: Terminal,
    project: ProjectPath,
    batch: Batch = None,
    gpu: Annotated[
        list[str] | None, option("NAME", "Only this GPU. With several, it says why one leads.", "--gpu")
    ] = None,
    training: Annotated[bool, Option("--training", help="Estimate a step of training all layers.")] = False,
) -> None:
    """Estimate the network's time on other GPUs, in each precision. Needs no engine."""
    with opened(project) as workspace:
        found = terminal.wait(workspace.estimate(batch, gpus=gpu or (), training=training))
    work = "a training step with a batch" if training else "a batch"
    terminal.say(f"{found.label} Time for {work} of {found.batch:,}, and what takes most of it:")
    rows = [[each.name, *(found.in_brief(each.name, name) for name in found.precisions)] for each in found.gpus]
    terminal.table(["GPU", *found.precisions], rows, numbers_from=1)
    terminal.say("a: arithmetic, m: memory, l: launches.")
    first, *others = (each.name for each in found.gpus)
    compared = {other: found.compare(first, other) for other in others if gpu}
    for other, sentences in compared.items():
        terminal.say()
        terminal.say(f"{first} and {other}", "bold")
        for sentence in sentences.values():
            terminal.say(f"- {sentence}")
    for note in found.notes:
        terminal.say(note, "yellow")
    comparisons = [{"gpus": [first, other], "reasons": sentences} for other, sentences in compared.items()]
    estimates = [each.model_dump(mode="json") | {"limit": each.limit} for each in found.estimates]
    terminal.result(found.model_dump(mode="json") | {"estimates": estimates, "comparisons": comparisons})


@command("", '--add "RTX 3080" --set memory_gb=10 --set bandwidth_gb_s=760 --set fp32=29.8')
def gpus(
    terminal: Terminal,
    add: Annotated[str | None, option("NAME", "Add a GPU, or change one. --set gives its figures.", "--add")] = None,
    settings: Settings = None,
    remove: Annotated[str | None, option("NAME", "Remove a GPU that you added.", "--remove")] = None,
) -> None:
    """List the GPUs that estimates are made for, or add your own.

    A new one needs memory_gb, bandwidth_gb_s and fp32. It may have fp64, tf32, fp16, bf16, int8, fp8, multiprocessors,
    capability, reported_as and source. Rates are dense, in TFLOP/s or TOP/s.
    """
    if add is not None and remove is not None:
        raise InputError("A GPU cannot be added and another removed at once.", "Give --add or --remove.")
    if settings and add is None:
        raise InputError("--set does not say which GPU it is for.", "Name it with --add NAME.")
    if add is not None:
        terminal.say(f"The {Workspace.add_gpu(add, parse_pairs(settings)).name} is in {own_file()}.")
    if remove is not None:
        terminal.say(f"Your entry for the {Workspace.remove_gpu(remove).name} is removed.")
    table, own = Workspace.gpus(), own_gpus()
    if add is None and remove is None:
        rows = [
            [
                each.name + " (yours)" * (each in own),
                *(f"{figure:g}" for figure in (each.memory_gb, each.bandwidth_gb_s)),
                *(f"{figure:g}" if (figure := getattr(each, precision)) else formatting.ABSENT for precision in RATED),
            ]
            for each in table
        ]
        terminal.table(["GPU", "GB", "GB/s", *RATED], rows, numbers_from=1)
        terminal.say(f"Rates are dense, in TFLOP/s or TOP/s. Your own GPUs go in {own_file()}.")
    terminal.result({"file": str(own_file()), "gpus": [each.model_dump() | {"is_own": each in own} for each in table]})
