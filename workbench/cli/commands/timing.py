"""Commands that time engines and their layers, and measure their memory."""

from collections.abc import Sequence
from typing import Annotated

from workbench.base import formatting
from workbench.base.errors import InputError
from workbench.cli.commands import usage
from workbench.cli.commands.advise import show_advice
from workbench.cli.commands.common import (
    Cluster,
    Engines,
    OneEngine,
    ProjectPath,
    Threads,
    chosen_engine,
    engine_keys,
    opened,
    parse_list,
)
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import Engine, Latency, Memory, compare

_MEMORY_HEADINGS = ("Weights", "Activations", "Workspace", "Predicted", "Measured", "Peak")


@command("net.wbproj", "net.wbproj --engine c-fp32 --engine c-int8 --threads 1", "net.wbproj --max-flash 256KiB")
def bench(
    terminal: Terminal,
    project: ProjectPath,
    names: Engines = None,
    threads: Threads = None,
    max_instructions: usage.MaxInstructions = None,
    max_flash: usage.MaxFlash = None,
    max_ram: usage.MaxRam = None,
    max_stack: usage.MaxStack = None,
    cluster: Cluster = None,
) -> None:
    """Time engines in turns, and measure their memory and their start. For a microcontroller, count instructions."""
    given = {"instructions": max_instructions, "flash": max_flash, "ram": max_ram, "stack": max_stack}
    with opened(project, cluster) as workspace:
        if given := {name: limit for name, limit in given.items() if limit is not None}:
            terminal.wait(workspace.set_limits(**given))
        engines = terminal.wait(workspace.bench(names or None, threads=threads))
        assert workspace.project is not None
        advice, limits = workspace.advice, workspace.project.recipe.limits
    timed = [(each, each.latency, each.build) for each in engines if each.latency and each.build]
    if timed:
        _show_timed(terminal, [each for each, _, _ in timed])
    if counted := [each for each in engines if each.usage]:
        if timed:
            terminal.say()
        usage.show_usage(terminal, counted, limits)
    elif given:
        terminal.say("The limits are for microcontrollers, and none of these engines is for one.", "yellow")
    if advice.subject is not None:
        terminal.say()
        show_advice(terminal, advice, project)
    listed = [
        engine_keys(each)
        | latency_keys(latency)
        | {
            "slower": each.slower,
            "overlapped_per_second": latency.overlapped_per_second(each.spec.batch),
            "against_fastest": _against_fastest(each, engines),
            "size_bytes": build.outcome.size_bytes,
        }
        | {"memory": _memory_keys(each.memory), "environment": each.environment}
        for each, latency, build in timed
    ]
    listed += [usage.usage_keys(each, limits) for each in counted]
    terminal.result({"engines": listed, "advice": advice} | ({"limits": limits} if counted else {}))


def _show_timed(terminal: Terminal, engines: Sequence[Engine]) -> None:
    timed = [(each, each.latency, each.build) for each in engines if each.latency and each.build]
    show_latency(terminal, engines)
    terminal.say()
    terminal.table(
        ["Engine", "Call from Python", "Copies", "Python", "Load", "First run"],
        [
            [each.name, *map(_duration, (t.call_ms, t.copies_ms, t.python_ms, t.load_ms, t.first_run_ms))]
            for each, t, _ in timed
        ],
        numbers_from=1,
    )
    if rates := [(each, t, rate) for each, t, _ in timed if (rate := t.overlapped_per_second(each.spec.batch))]:
        terminal.say()
        terminal.table(
            ["Engine", "Samples a second", "With copies overlapped"],
            [[each.name, *map(formatting.scaled, (t.per_second(each.spec.batch), rate))] for each, t, rate in rates],
            numbers_from=1,
        )
    if points := [[each.name, str(at), _duration(at.value)] for each, t, _ in timed for at in t.by_size]:
        terminal.say()
        terminal.table(["Engine", "Size of the input", "p50"], points, numbers_from=1)
    terminal.say()
    terminal.table(
        ["Engine", "Files", *_MEMORY_HEADINGS, "Largest batch"],
        [
            [each.name, _size(build.outcome.size_bytes), *_sizes(each.memory), _about(each.memory.largest_batch)]
            for each, _, build in timed
            if each.memory
        ],
        numbers_from=1,
    )


@command("net.wbproj --engine c-int8 --batch 1,8,32")
def batches(
    terminal: Terminal,
    project: ProjectPath,
    engine: OneEngine = None,
    sizes: Annotated[
        list[str] | None,
        option("SIZE,...", "The default is 1, 2, 4 and so on to 64, while a run is under 1 s.", "--batch"),
    ] = None,
    threads: Threads = None,
    cluster: Cluster = None,
) -> None:
    """Measure an engine's latency, throughput and memory at several batch sizes."""
    wanted = parse_sizes(sizes)
    with opened(project, cluster) as workspace:
        found = terminal.wait(workspace.bench_batches(chosen_engine(workspace, engine), wanted, threads=threads))
    curve = found.batch_curve
    assert curve is not None
    terminal.table(
        ["Batch", "p50", "±", "Samples a second", *_MEMORY_HEADINGS],
        [
            [str(each.batch), *_p50(each.latency), formatting.scaled(each.per_second), *_sizes(each.memory)]
            for each in curve.points
        ],
        numbers_from=0,
    )
    if curve.largest_batch is not None:
        terminal.say(f"By estimate, a batch of {_about(curve.largest_batch)} fills the memory for the {curve.device}.")
    points = [
        {"batch": each.batch, "per_second": each.per_second, "memory": _memory_keys(each.memory)}
        | latency_keys(each.latency)
        for each in curve.points
    ]
    terminal.result(engine_keys(found) | dict(curve) | {"points": points})


@command("net.wbproj")
def history(terminal: Terminal, project: ProjectPath, names: Engines = None) -> None:
    """List the timings of other machines and of earlier builds, newest first."""
    with opened(project) as workspace:
        past = [each for each in workspace.history if not names or each.engine in names]
        for name in names or ():
            if workspace.project and all(each.engine != name for each in past):
                workspace.project.recipe.engine(name)  # Refuses a name that the project has never known.
    rows = [
        [
            *(each.engine, each.origin, f"{each.time.astimezone():%Y-%m-%d %H:%M}", each.latency.device),
            each.environment.machine if each.environment else formatting.ABSENT,
            str(each.spec.batch) if each.spec else formatting.ABSENT,
            *_p50(each.latency),
            _size(each.memory.held_bytes if each.memory else None),
        ]
        for each in past
    ]
    if rows:
        terminal.table(["Engine", "From", "When", "Device", "Machine", "Batch", "p50", "±", "Memory"], rows, 5)
    else:
        terminal.say("There are no timings but the current ones.")
    listed = [
        {"name": each.engine, "origin": each.origin, "time": each.time.isoformat(), "spec": each.spec}
        | latency_keys(each.latency)
        | {"memory": _memory_keys(each.memory), "environment": each.environment}
        for each in past
    ]
    terminal.result({"history": listed})


@command("net.wbproj --engine c-int8")
def profile(terminal: Terminal, project: ProjectPath, engine: OneEngine = None, cluster: Cluster = None) -> None:
    """Time each layer of an engine, and show what it computes in."""
    with opened(project, cluster) as workspace:
        found = terminal.wait(workspace.profile(chosen_engine(workspace, engine)))
    if found.usage:
        usage.show_steps(terminal, found)
        return
    timed = found.profile
    assert timed is not None
    on_gpu = any(layer.tensor_cores is not None for layer in timed.layers)
    rows = [
        [
            ", ".join(layer.layers) or layer.name,
            layer.runs_in,
            *[{True: "yes", False: "no", None: formatting.ABSENT}[layer.tensor_cores]] * on_gpu,
            formatting.ABSENT if layer.ms is None else formatting.duration(layer.ms),
            formatting.percent(None if layer.ms is None else 100 * layer.ms / max(timed.layers_ms, 1e-9)),
        ]
        for layer in timed.layers
    ]
    terminal.table(["Layers", "Runs in", *["Tensor cores"] * on_gpu, "Time", "Share"], rows, numbers_from=2 + on_gpu)
    terminal.say(timed.adding_up)
    terminal.result({"name": found.name, "layers_ms": timed.layers_ms} | dict(timed))


def parse_sizes(sizes: list[str] | None) -> list[int] | None:
    try:
        return None if sizes is None else [int(size) for size in parse_list(sizes)]
    except ValueError as error:
        raise InputError(
            f"'{','.join(sizes or ())}' is not a list of batch sizes.", "Write one such as --batch 1,8,32."
        ) from error


def show_latency(terminal: Terminal, engines: Sequence[Engine]) -> None:
    are_several = len(engines) > 1
    terminal.table(
        ["Engine", "Device", "Ran in", "Batch", "p50", "±", "p99", "Runs", *["Against the fastest"] * are_several],
        [
            [
                *(engine.name, found.device, engine.build.outcome.ran_in, str(engine.spec.batch)),
                *(*_p50(found), formatting.duration(found.p99_ms), str(found.runs)),
                *[_against_fastest(engine, engines)] * are_several,
            ]
            for engine in engines
            if (found := engine.latency) and engine.build
        ],
        numbers_from=3,
    )
    for engine in (engine for engine in engines if engine.slower):
        terminal.say(f"{engine.name} is slower. {engine.slower}", "yellow")


def latency_keys(latency: Latency) -> dict[str, object]:
    return latency.model_dump(exclude={"quantiles_ms", "trace_ms", "sitting"})


def _against_fastest(engine: Engine, engines: Sequence[Engine]) -> str:
    """Among those of the same batch size."""
    peers = [each.latency for each in engines if each.latency and each.spec.batch == engine.spec.batch]
    if engine.latency is None or len(peers) < 2:
        return formatting.ABSENT
    fastest, second, *_ = sorted(peers, key=lambda latency: latency.p50_ms)
    found = compare(engine.latency, second if engine.latency is fastest else fastest)
    return {"faster": "fastest", "tie": "tie", "slower": f"{found.ratio:.2f}× as long"}[found.verdict]


def _memory_keys(memory: Memory | None) -> dict[str, object] | None:
    return dict(memory) | {"predicted_bytes": memory.predicted_bytes} if memory else None


def _p50(latency: Latency) -> tuple[str, str]:
    return formatting.duration(latency.p50_ms), formatting.percent(latency.margin and 100 * latency.margin)


def _sizes(memory: Memory | None) -> list[str]:
    if memory is None:
        return [formatting.ABSENT] * len(_MEMORY_HEADINGS)
    parts = memory.weights_bytes, memory.activations_bytes, memory.workspace_bytes
    return [_size(each) for each in (*parts, memory.predicted_bytes, memory.measured_bytes, memory.peak_bytes)]


def _size(size: int | None) -> str:
    return formatting.ABSENT if size is None else formatting.scaled(size, "B")


def _duration(milliseconds: float | None) -> str:
    return formatting.ABSENT if milliseconds is None else formatting.duration(milliseconds)


def _about(batch: int | None) -> str:
    return formatting.ABSENT if batch is None else f"{batch:,}"
