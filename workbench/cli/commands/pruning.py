"""The command that prunes a network."""

from pathlib import Path
from typing import Annotated

from workbench.base.formatting import scaled
from workbench.cli.commands.common import Cluster, ProjectPath, opened, parse_list, parse_pairs
from workbench.cli.commands.training import (
    BatchSize,
    DataPath,
    Devices,
    Epochs,
    LearningRate,
    MoreSettings,
    Precision,
    Resume,
    Seed,
    ValidationPath,
    show_run,
)
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel.training_runs import described_data


@command("net.wbproj --keep 0.5", "net.wbproj --keep 0.25 --data photos --device cuda:0", "net.wbproj --resume")
def prune(
    terminal: Terminal,
    project: ProjectPath,
    keep: Annotated[float | None, option("SHARE", "The share of multiply-adds to keep. The default is 0.5.")] = None,
    data: DataPath = None,
    validation: ValidationPath = None,
    epochs: Epochs = None,
    precision: Precision = None,
    device: Devices = None,
    seed: Seed = None,
    resume: Resume = False,
    learning_rate: LearningRate = None,
    batch: BatchSize = None,
    augment: Annotated[str | None, option("KIND", "auto, none, or photos, which also mirrors.")] = None,
    layers: Annotated[str | None, option("all|PATTERN", "Which layers are trained to recover.")] = None,
    task: Annotated[str | None, option("TASK", "classes, masks or values. The default follows the data.")] = None,
    masks: Annotated[Path | None, option("FOLDER", "The masks, if they are not beside the images.")] = None,
    ignore: Annotated[list[str] | None, option("VALUE,...", "The masks' values or colours to ignore.")] = None,
    columns: Annotated[list[str] | None, option("NAME,...", "A table's columns that go to the inputs.")] = None,
    targets: Annotated[list[str] | None, option("NAME,...", "The columns or arrays with the right values.")] = None,
    class_names: Annotated[Path | None, option("FILE|NAME,...", "Names for numbered classes.")] = None,
    settings: MoreSettings = None,
    cluster: Cluster = None,
) -> None:
    """Remove whole channels to save arithmetic, then train to recover. The project's network is then the pruned one."""
    options = {
        "layers": layers,
        "epochs": epochs,
        "precision": precision,
        "devices": device,
        "seed": seed,
        "learning_rate": learning_rate,
        "batch_size": batch,
        "augmentation": augment,
    }
    chosen = parse_pairs(settings) | {name: value for name, value in options.items() if value is not None}
    described = described_data(
        data, task, masks, parse_list(ignore), parse_list(columns), parse_list(targets), class_names
    )
    with opened(project, cluster, verbose=terminal.verbose) as workspace:
        run = terminal.wait(workspace.prune(keep, described, validation, chosen, resume=resume))
    before, after = run.facts["multiply_adds_before"], run.facts["multiply_adds"]
    assert isinstance(before, int) and isinstance(after, int)
    terminal.say(f"Multiply-adds: {scaled(after)}, which is {after / before:.0%} of {scaled(before)}.")
    show_run(terminal, workspace, project, run)
