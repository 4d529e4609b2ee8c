"""The command that finds which precision trains fastest."""

from typing import Annotated

from workbench.base.formatting import scaled
from workbench.cli.commands.common import Cluster, ProjectPath, opened
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel.training_devices import TIME_COLUMNS, time_cells


@command("net.wbproj", "net.wbproj --device cuda:1 --batch 128")
def precisions(
    terminal: Terminal,
    project: ProjectPath,
    device: Annotated[str | None, option("DEVICE", "The default is the first GPU, or else cpu.", "--device")] = None,
    batch: Annotated[int | None, option("SIZE", "The default is 32, or fewer if memory is short.", "--batch")] = None,
    layers: Annotated[str, option("LAYERS", "Train head, all, or those that match a pattern.", "--layers")] = "all",
    cluster: Cluster = None,
) -> None:
    """Time a training step in each precision, and say which use tensor cores. Needs no data."""
    with opened(project, cluster) as workspace:
        times = terminal.wait(workspace.time_precisions(device, batch_size=batch, layers=layers))
    terminal.say(times.sentence, "bold")
    terminal.table(list(TIME_COLUMNS), [time_cells(times, row) for row in times.rows], numbers_from=1)
    for row in times.rows:
        if row.problem:
            terminal.say(f"{row.precision} was not timed. {row.problem}", "yellow")
    if (best := times.fastest) and (memory := best.memory):
        parts = ", ".join(f"{name.lower()} {scaled(size, 'B')}" for name, size in memory.parts.items())
        terminal.say(f"{memory.sentence} In {best.precision}, that is {parts}.")
    terminal.result(times.model_dump(mode="json") | {"fastest": best.precision if best else None})
