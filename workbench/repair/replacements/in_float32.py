"""Computing a layer in float32, between Casts, when no runtime has it in its own type."""

import numpy as np
import onnx_ir as ir

from workbench.network.graph import attributes_of, constant_of, subgraphs_of
from workbench.network.opsets import schema_of
from workbench.network.splice import Splice
from workbench.repair.replacement import NoSettings, Replacement

_TYPES = ir.DataType
_CONVERTED = (_TYPES.DOUBLE, _TYPES.BFLOAT16, _TYPES.UINT8, _TYPES.INT8, _TYPES.UINT16, _TYPES.INT16)


class InFloat32(Replacement[NoSettings]):
    """The tensors around it keep their type. Its evidence shows what the conversion costs."""

    name = "float32"
    title = "The same in float32"
    summary = "Casts the layer’s inputs to float32, and its results back."

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        schema, first = schema_of(node, model), node.inputs[0] if node.inputs else None
        if schema is None or first is None or first.dtype not in _CONVERTED:
            return "that is for a standard layer whose input is float64, bfloat16 or a small integer"
        has_float_form = "tensor(float)" in schema.inputs[0].types and not subgraphs_of(node)
        keeps_type = all(result.type_str == schema.inputs[0].type_str for result in schema.outputs[: len(node.outputs)])
        return None if has_float_form and keeps_type else "it has no float32 form whose results are of its input's type"

    def apply(self, splice: Splice, model: ir.Model, settings: NoSettings) -> None:
        node, own = splice.layer, splice.x.dtype
        assert own is not None
        operands = []
        for value in node.inputs:
            if value is None or value.dtype != own:
                operands.append(value)
            elif (array := constant_of(value)) is not None:
                operands.append(splice.constant(array, np.float32))
            else:
                operands.append(splice.add("Cast", value, to=int(_TYPES.FLOAT)))
        y = splice.add(node.op_type, *operands, **attributes_of(node))
        results = (y, *splice.more_outputs(y, len(node.outputs) - 1))
        wanted = [new for new, old in zip(results, node.outputs, strict=True) if old.name]
        splice.finish(*(splice.add("Cast", value, to=int(own)) for value in wanted))
