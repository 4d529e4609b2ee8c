"""Commands that learn from a running engine: its layers here, or its bundle's results from elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from workbench import wording
from workbench.cli.common import AsJson, Cluster, EngineName, ProjectPath, Verbose, opened
from workbench.cli.engines import show_latency
from workbench.cli.terminal import Terminal


def profile(
    project: ProjectPath, engine: EngineName, cluster: Cluster = None, as_json: AsJson = False, verbose: Verbose = False
) -> None:
    """Time each layer of an engine, and show what it computes in."""
    terminal = Terminal(as_json, verbose)
    with opened(project, cluster) as workspace:
        found = terminal.wait(workspace.profile(engine))
    layers = found.build.outcome.layers if found.build else ()
    rows = [
        [
            ", ".join(layer.layers) or layer.name,
            layer.runs_in,
            wording.ABSENT if layer.ms is None else wording.duration(layer.ms),
        ]
        for layer in layers
    ]
    terminal.table(["Layers", "Runs in", "Time"], rows, numbers_from=2)
    terminal.result({"name": found.name, "device": found.ran_on, "layers": layers})


def import_(
    project: ProjectPath,
    results: Annotated[Path, Argument(metavar="FILE", help="From `python run.py --measure FILE`.", show_default=False)],
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Add what an exported bundle has measured on another machine."""
    terminal = Terminal(as_json, verbose)
    with opened(project) as workspace:
        engine = terminal.wait(workspace.import_results(results))
    assert engine.build is not None and engine.latency is not None
    terminal.say(engine.build.outcome.notes[-1])
    show_latency(terminal, [engine])
    timed = engine.latency.model_dump(exclude={"quantiles_ms"})
    terminal.result({"engines": [{"name": engine.name, "ran_in": engine.build.outcome.ran_in, **timed}]})
