"""The details of a network, of a layer, and of an input or output."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QLineEdit

from workbench.base import formatting
from workbench.viewmodel import LayerInfo, NetworkSummary, TensorInfo, WeightInfo, shape_text
from workbench.viewmodel.layers import cuts_at
from workbench.viewmodel.shapes import brief_shape_text
from workbench_ui import dialogs
from workbench_ui.pages.common.end_editors import add_constant_editor, add_suppression_editor
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.shape_editor import add_shape_editor
from workbench_ui.pages.common.state_editors import add_state_section, add_tie_editor
from workbench_ui.pages.common.verdicts import EvidenceCard
from workbench_ui.widgets.controls import button, combo, enable, label, named
from workbench_ui.widgets.details import Details
from workbench_ui.widgets.layout import Part, row


def describe_selection(page: Page, summary: NetworkSummary, *first: Part) -> None:
    """`first` goes right under the heading of a layer."""
    role, name = page.document.selection or (None, "")
    ends = {"input": summary.inputs, "output": summary.outputs}.get(role or "", ())
    if role == "layer" and (layer := summary.layer(name)):
        page.details.begin(layer.name, " · ".join(filter(None, (layer.op, layer.detail))))
        page.details.add(*first)
        describe_layer(page.details, layer)
        add_cut_buttons(page, name)
    elif tensor := next((tensor for tensor in ends if tensor.name == name), None):
        page.details.begin(tensor.name, str(role).capitalize())
        page.details.facts("Tensor", [("Type", tensor.dtype), ("Shape", brief_shape_text(tensor.shape))])
        _add_name_editor(page, tensor)
        add_tie_editor(page, summary, tensor, is_output=role == "output")
        if role == "input":
            if tensor.shape != ():
                add_shape_editor(page, tensor)
            add_constant_editor(page, summary, tensor)
        else:
            add_suppression_editor(page, summary)
    else:
        _describe_network(page, summary)


def add_cut_buttons(page: Page, name: str) -> None:
    document = page.document
    layer = next((layer for layer in document.summary.layers if layer.name == name), None) if document.summary else None
    if document.summary is None or layer is None:
        return

    def cut(inputs: Sequence[str], outputs: Sequence[str]) -> None:
        page.start(document.workspace.cut(inputs=inputs, outputs=outputs))

    buttons = []
    for text, (inputs, outputs, why_not) in cuts_at(document.summary, [layer]).items():
        buttons.append(button(text, partial(cut, inputs, outputs)))
        enable(buttons[-1], why_not)
    page.details.section("Cut the network", row(*buttons[:2], gap=6), row(*buttons[2:], gap=6))


def _add_name_editor(page: Page, tensor: TensorInfo) -> None:
    field = named(QLineEdit(tensor.name), "Name")

    def apply() -> None:
        if (name := field.text().strip()) != tensor.name:
            page.start(page.document.workspace.rename(tensor.name, name))

    field.returnPressed.connect(apply)
    page.details.section("Name", row(field, button("Rename", apply), gap=6))


def _describe_network(page: Page, summary: NetworkSummary) -> None:
    details, source = page.details, page.document.project.recipe.network.source
    details.begin(source.title, "Select a layer to see its details. Right-click it to replace, cut, pin or freeze it.")
    if summary.parts:
        taken = source.part or summary.parts[0]

        def choose(part: str) -> None:
            choice.setCurrentText(taken)  # It names what is drawn, whatever becomes of the other.
            if part != taken:
                page.document.part_chosen.emit(source.location, part)

        choice = combo(summary.parts, taken, choose)
        advice = label("Another opens as a new project, with edits and data of its own.", "small", wrap=True)
        details.section("The file holds several networks", named(choice, "Network of the file"), advice)
    add_state_section(page, summary)
    details.facts(
        "Size",
        [
            ("Layers", f"{len(summary.layers):,}"),
            ("Parameters", formatting.scaled(summary.parameters)),
            ("Multiply-adds", formatting.scaled(summary.multiply_adds) + summary.counted_at),
            ("ONNX opset", str(summary.opset)),
            *([("Classes", ", ".join(summary.classes))] if summary.classes else []),
        ],
    )
    _tensors(details, summary.inputs, summary.outputs)
    if source.conversion:
        details.text("Conversion", str(source.conversion))
    if summary.notes:
        details.text("Notes", *summary.notes)
    add_suppression_editor(page, summary)
    _add_recording(page)


def _add_recording(page: Page) -> None:
    workspace = page.document.workspace

    def choose() -> None:
        if path := dialogs.ask_existing(page, "Choose the recorded inputs and outputs", "Arrays (*.npy *.npz *.mat)"):
            page.start(workspace.set_recording(path))

    if workspace.recorded is None:
        advice = "Inputs and outputs saved in MATLAB or PyTorch check the import and each edit, and go into the bundle."
        parts = label(advice, tone="muted", wrap=True), row(button("Add a recording…", choose), None)
        page.details.section("Recorded outputs", *parts)
    else:
        remove = button("Remove", lambda: page.start(workspace.set_recording(None)), "quiet")
        page.details.section(
            "Recorded outputs", EvidenceCard(workspace.recorded), row(button("Change…", choose), remove, None)
        )


def describe_layer(details: Details, layer: LayerInfo) -> None:
    _tensors(details, layer.inputs, layer.outputs)
    details.facts("Attributes", layer.attributes.items())
    for weight in layer.weights:
        details.facts(weight.tensor.name, _weight_facts(weight))
    work = (("Parameters", layer.parameters), ("Multiply-adds", layer.multiply_adds))
    details.facts("Size", [(name, formatting.scaled(number)) for name, number in work if number])


def _tensors(details: Details, inputs: tuple[TensorInfo, ...], outputs: tuple[TensorInfo, ...]) -> None:
    for heading, tensors in (("Inputs", inputs), ("Outputs", outputs)):
        details.facts(heading, [(tensor.name, brief_shape_text(tensor.shape)) for tensor in tensors])


def _weight_facts(weight: WeightInfo) -> list[tuple[str, str]]:
    facts = [("Shape", f"{shape_text(weight.tensor.shape)}, {weight.tensor.dtype}")]
    if weight.values:
        return [
            *facts,
            ("Value" if len(weight.values) == 1 else "Values", ", ".join(f"{value:.6g}" for value in weight.values)),
        ]
    if weight.low is None or weight.high is None:
        return facts
    if weight.low == weight.high:
        return [*facts, ("Value", f"{weight.low:.6g}")]
    return [
        *facts,
        ("Range", f"{weight.low:.3g} to {weight.high:.3g}"),
        ("Mean, deviation", f"{weight.mean:.3g}, {weight.deviation:.3g}"),
    ]
