"""The command that times an engine's layers."""

from workbench.base import formatting
from workbench.cli.common import Cluster, OneEngine, ProjectPath, engine_meant, opened
from workbench.cli.terminal import Terminal


def profile(terminal: Terminal, project: ProjectPath, engine: OneEngine = None, cluster: Cluster = None) -> None:
    """Time each layer of an engine, and show what it computes in."""
    with opened(project, cluster) as workspace:
        found = terminal.wait(workspace.profile(engine_meant(workspace, engine)))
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
