import onnx
import onnx_ir as ir

from workbench.network.graph import static_shape
from workbench.network.passes.fold_constants import fold_constants


def test_sizes_are_folded_in_an_operator_set_that_the_runtime_does_not_read_yet():
    newest = onnx.defs.onnx_opset_version()
    text = f"""<ir_version: 10, opset_import: ["" : {newest}]>
    g (float[12] x) => (float[A,B] y) <int64[2] sizes = {{6, 8}}, int64 two = {{2}}> {{
        halves = Div(sizes, two) y = Reshape(x, halves) }}"""
    fold_constants(model := ir.from_proto(onnx.parser.parse_model(text)))
    assert [node.op_type for node in model.graph] == ["Reshape"]
    assert static_shape(model.graph.outputs[0]) == (3, 4) and model.opset_imports[""] == newest
