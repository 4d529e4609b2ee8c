"""Commands that make a project and describe its network."""

from pathlib import Path
from typing import Annotated

from typer import Option

from workbench import Workspace
from workbench.base import formatting
from workbench.base.errors import InputError
from workbench.cli.commands.common import ProjectPath, opened, parse_shapes
from workbench.cli.commands.repair import show_edits, show_offered_ties, verdict_line
from workbench.cli.declarations import argument, command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import (
    NETWORK_FILES,
    SUFFIX,
    LayerInfo,
    NetworkSummary,
    check_project_name,
    in_full,
    is_builtin,
    quoted,
    shape_text,
)

SourceName = Annotated[str, argument("SOURCE", f"An {NETWORK_FILES}, sample:NAME or pretrained:NAME.")]
Part = Annotated[str | None, option("NAME", "Which network of a MAT-file, such as critic.", "--network")]
Shape = Annotated[
    list[str] | None,
    option("NAME=1x3x224x224", "Set an input's shape. A size can be a range, as in 1x1:512. Can be repeated."),
]
Trust = Annotated[bool, Option("--trust", help="Allow a PyTorch or Keras file, whose loading can run code.")]


@command(
    "sample:digits -o net.wbproj",
    "net.onnx -o net.wbproj --shape image=1x3x224x224",
    "agent.mat -o critic.wbproj --network critic",
    "policy.pt -o policy.wbproj --trust --shape x=1x47",
)
def new(
    terminal: Terminal,
    source: SourceName,
    output: Annotated[
        Path | None, option("PROJECT", "The .wbproj file. The default has the network's name.", "--output", "-o")
    ] = None,
    shape: Shape = None,
    part: Part = None,
    trust: Trust = False,
    force: Annotated[bool, Option("--force", help="Replace the project if it exists.")] = False,
) -> None:
    """Make a project from a network."""
    output = output or Path(Path(source.partition(":")[2] if is_builtin(source) else source).stem + SUFFIX)
    check_project_name(output)
    if output.exists() and not force:
        raise InputError(f"{output} is already there.", "Choose another name, or add --force to replace it.")
    with Workspace() as workspace:
        summary = terminal.wait(workspace.set_source(source, parse_shapes(shape), part=part, trust=trust))
        workspace.save(output, force=force)
    terminal.say(f"Made {output}.")
    _outline(terminal, summary, workspace)
    show_offered_ties(terminal, output, summary.suggested_ties)
    terminal.say(f"Next: workbench check {quoted(output)} --target ort-cpu")
    terminal.result({"project": str(output), **_described(summary, workspace)})


@command("net.onnx", "net.wbproj --json")
def inspect(
    terminal: Terminal,
    file: Annotated[str, argument("FILE", "A network or a project.")],
    part: Part = None,
    shape: Shape = None,
    trust: Trust = False,
) -> None:
    """Describe a network, or a project's network after its edits."""
    is_project = file.lower().endswith(SUFFIX)
    if is_project and shape:
        raise InputError("--shape is for a network's file.", "Set a project's shapes with `workbench shape`.")
    with Workspace(file if is_project else None) as workspace:
        shapes = parse_shapes(shape)
        job = workspace.inspect() if is_project else workspace.set_source(file, shapes, part=part, trust=trust)
        summary = terminal.wait(job)
        edits, engines = workspace.edits, workspace.engines
    _outline(terminal, summary, workspace)
    show_offered_ties(terminal, file if is_project else "PROJECT", summary.suggested_ties)
    terminal.say()
    terminal.table(["Layer", "Type", "Detail", "Output", "Parameters"], map(_row, summary.layers), numbers_from=4)
    if edits:
        terminal.say()
        rows = [[str(number), in_full(item.edit), verdict_line(item.evidence)] for number, item in enumerate(edits, 1)]
        terminal.table(["", "Edit", "Evidence"], rows)
    for run in workspace.trainings:
        terminal.say(f"\nRun {run.number}. {run}.")
    if workspace.recorded:
        terminal.say(f"\nRecorded outputs: {verdict_line(workspace.recorded)}")
    if engines:
        terminal.say()
        terminal.table(
            ["Engine", "Target", "Precision", "Batch", "State", "Quality"],
            [[e.name, e.spec.target, e.spec.precision, str(e.spec.batch), e.state, e.grade.quality] for e in engines],
        )
    listed = [{**dict(engine.spec), "state": engine.state, "quality": engine.grade.quality} for engine in engines]
    terminal.result(_described(summary, workspace) | ({"edits": edits, "engines": listed} if is_project else {}))


@command("net.wbproj retrained.onnx", "net.wbproj retrained.pt2 --trust")
def source(
    terminal: Terminal,
    project: ProjectPath,
    file: SourceName,
    part: Part = None,
    shape: Shape = None,
    trust: Trust = False,
) -> None:
    """Point a project at another network, such as retrained weights, and replay its edits."""
    with opened(project) as workspace:
        terminal.wait(workspace.set_source(file, parse_shapes(shape), part=part, trust=trust))
        edits, stale = (workspace.edits, [engine.name for engine in workspace.engines if engine.state == "stale"])
    terminal.say(f"The source is now {file}.")
    show_edits(terminal, edits)
    if workspace.recorded:
        terminal.say(verdict_line(workspace.recorded))
    if stale:
        terminal.say(f"Stale: {', '.join(stale)}. Rebuild with `workbench build {quoted(project)}`.")
    terminal.result({"edits": edits, "stale": stale})


@command("net.wbproj image=1x3x224x224", "net.wbproj image=batch,3,224,224", "net.wbproj ids=batch,1:512")
def shape(
    terminal: Terminal,
    project: ProjectPath,
    shapes: Annotated[list[str], argument("NAME=1x3x224x224...", "An input and its shape.")],
) -> None:
    """Fix or free the dimensions of inputs, or give them ranges. A word leaves a size open, and 1:512 is a range."""
    with opened(project) as workspace:
        summary = terminal.wait(workspace.set_shapes(parse_shapes(shapes)))
        show_edits(terminal, [item for item in workspace.edits if item.edit.kind == "shape"])
    _outline(terminal, summary, workspace)
    terminal.result(_described(summary, workspace))


@command("net.wbproj -o repaired.onnx")
def save(
    terminal: Terminal,
    project: ProjectPath,
    output: Annotated[Path, option("FILE.onnx", "The file to write.", "--output", "-o")],
    force: Annotated[bool, Option("--force", help="Replace the file, unless the project reads it.")] = False,
) -> None:
    """Write the project's network, with its edits and its training, as plain ONNX."""
    with opened(project) as workspace:
        path = terminal.wait(workspace.save_network(output, force=force))
    terminal.say(f"Wrote {output}.")
    terminal.result({"path": str(path)})


def _row(layer: LayerInfo) -> list[str]:
    shapes = ", ".join(shape_text(output.shape) for output in layer.outputs)
    return [layer.name, layer.op, layer.detail, shapes, f"{layer.parameters:,}" if layer.parameters else ""]


def _outline(terminal: Terminal, summary: NetworkSummary, workspace: Workspace) -> None:
    terminal.say(
        f"{formatting.count(len(summary.layers), 'layer')}, {formatting.scaled(summary.parameters)} parameters, "
        f"{formatting.scaled(summary.multiply_adds)} multiply-adds{summary.counted_at}."
    )
    for role, tensors in (("Input ", summary.inputs), ("Output", summary.outputs)):
        for tensor in tensors:
            tied = ", kept as state" * any(tensor.name in (tie.output, tie.input) for tie in summary.ties)
            terminal.say(f"{role} {tensor.name}: {tensor.dtype}, {shape_text(tensor.shape)}{tied}")
    if summary.parts and workspace.project:
        taken = workspace.project.recipe.network.source.part or summary.parts[0]
        others = ", ".join(name for name in summary.parts if name != taken)
        terminal.say(f"This is the file's {taken}. It also holds {others}, which --network chooses.")
    if workspace.project and (conversion := workspace.project.recipe.network.source.conversion):
        terminal.say(str(conversion))
    for note in summary.notes:
        terminal.say(f"Note: {note}")


def _described(summary: NetworkSummary, workspace: Workspace) -> dict[str, object]:
    fields = {"name", "op", "domain", "inputs", "outputs", "parameters", "multiply_adds"}
    return {
        "inputs": summary.inputs,
        "outputs": summary.outputs,
        "layers": [layer.model_dump(mode="json", include=fields) for layer in summary.layers],
        "parameters": summary.parameters,
        "multiply_adds": summary.multiply_adds,
        "networks": summary.parts,
        "classes": summary.classes,
        "notes": summary.notes,
        "ties": summary.ties,
        "suggested_ties": summary.suggested_ties,
        "conversion": workspace.project and workspace.project.recipe.network.source.conversion,
        "recorded": workspace.recorded,
    }
