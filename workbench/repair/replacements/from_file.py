"""Replacing a layer with a small network from a file: an ONNX file, or the layer of that name in a MAT-file."""

from abc import abstractmethod
from pathlib import Path

import onnx_ir as ir
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.network.editor import GraphEditor
from workbench.network.graph import computed_operands, name_of, shape_of, tensor_info
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.operators import MATLAB_DOMAIN, PLACEHOLDER
from workbench.network.opsets import OLDEST_RUNNABLE_OPSET
from workbench.network.passes.simplify import simplify
from workbench.network.passes.upgrade_opset import upgrade
from workbench.network.splice import Splice
from workbench.network.tensors import shape_text
from workbench.repair.replacement import Replacement
from workbench.repair.replacements.affine import Affine, AffineSettings


class FileSettings(Record):
    file: Path = Field(title="File", description="The file stays where it is, and the project refers to it.")


class _FromFile(Replacement[FileSettings]):
    @abstractmethod
    def read(self, node: ir.Node, path: Path) -> ir.Model: ...

    def opset(self, node: ir.Node, model: ir.Model, settings: FileSettings) -> int:
        return max(self.read(node, settings.file).opset_imports[""], OLDEST_RUNNABLE_OPSET)

    def apply(self, splice: Splice, model: ir.Model, settings: FileSettings) -> None:
        node, part = splice.layer, self.read(splice.layer, settings.file)
        upgrade(part, model.opset_imports[""])
        part = simplify(part)
        # The file may take the layer's weights as inputs too, or leave them out.
        every = [value for value in node.inputs if value is not None]
        operands = every if len(part.graph.inputs) == len(every) else computed_operands(node)
        outputs = [value for value in node.outputs if value.name]
        if (len(part.graph.inputs), len(part.graph.outputs)) != (len(operands), len(outputs)):
            raise InputError(
                f"{settings.file.name} has {len(part.graph.inputs)} inputs and {len(part.graph.outputs)} outputs, "
                f"but the layer '{node.name}' has {len(operands)} and {len(outputs)}.",
                "They are joined in order, so their numbers must match.",
            )
        for taken, given in zip(part.graph.inputs, operands, strict=True):
            _check_fit(taken, given, settings.file)
        for given, wanted in zip(part.graph.outputs, outputs, strict=True):
            if None not in (given.dtype, wanted.dtype) and given.dtype != wanted.dtype:
                raise InputError(
                    f"{settings.file.name} gives {tensor_info(given).dtype}, but the layer's result is "
                    f"{tensor_info(wanted).dtype}.",
                    "Export it with that type.",
                )
        for value in (value for inner in part.graph.all_nodes() for value in inner.outputs):
            value.shape = None
        for domain, version in part.opset_imports.items():
            model.opset_imports.setdefault(domain, version)
        splice.finish(*splice.graft(part.graph, operands))


class FromOnnx(_FromFile):
    name = "onnx"
    title = "An ONNX file"
    summary = "A small network that does the layer’s work. Its inputs and outputs are joined to the layer’s in order."
    file_suffix = ".onnx"

    def read(self, node: ir.Node, path: Path) -> ir.Model:
        return read_onnx(path)


class FromMatlab(_FromFile):
    name = "mat"
    title = "From the MAT-file"
    summary = "The layer of this name in the MAT-file that the network was exported from."
    file_suffix = ".mat"

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        # One that has a class came from a MAT-file already, which could not say more.
        is_exported = (node.domain, node.op_type) == (MATLAB_DOMAIN, PLACEHOLDER) and not node.attributes
        return None if is_exported else "that is for the placeholders of MATLAB's ONNX exporter"

    def read(self, node: ir.Node, path: Path) -> ir.Model:
        from workbench.network.importers.matlab.reader import read_layer  # Slow to import, and seldom needed.

        part = read_layer(path, name_of(node), [shape_of(value) for value in computed_operands(node)])
        for scaling in [inner for inner in part.graph if Affine().is_exact(inner)]:
            Affine().apply(Splice(GraphEditor(part.graph), scaling), part, AffineSettings())
        return part


def _check_fit(taken: ir.Value, given: ir.Value, path: Path) -> None:
    """The batch may differ, since a file exported from one example often fixes it."""
    wants, gets = tensor_info(taken), tensor_info(given)
    fits = "object" in (wants.dtype, gets.dtype) or wants.dtype == gets.dtype
    if wants.shape is not None and gets.shape is not None:
        pairs = zip(wants.shape[1:], gets.shape[1:], strict=False)
        fits &= len(wants.shape) == len(gets.shape)
        fits &= all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))
    if not fits:
        raise InputError(
            f"{path.name} takes {wants.dtype} of {shape_text(wants.shape)} as '{wants.name}', but the layer is "
            f"given {gets.dtype} of {shape_text(gets.shape)}.",
            "Export it for that input.",
        )
