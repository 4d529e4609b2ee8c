import numpy as np
import pytest

from tests.support import write_network
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import Reference

RESTORE = "q = QuantizeLinear(x, one, low) d = DequantizeLinear(q, one, low) v = DequantizeLinear(w, one, zero)"
ROUNDED = "i = QuantizeLinear(a, step, low) j = QuantizeLinear(b, step, low)"
BODIES = {
    "operators": """q = QuantizeLinear(x, one, low) i = QLinearMatMul(q, one, low, w, one, zero, step, low)
        j = QLinearMatMul(q, one, low, w, one, zero, step, low)""",
    "weights": f"{RESTORE} u = DequantizeLinear(w2, one, zero) a = MatMul(d, v) b = MatMul(d, u) {ROUNDED}",
    "restored weights": f"""{RESTORE} r = QuantizeLinear(x, two, low) e = DequantizeLinear(r, two, low)
        a = MatMul(d, v) b = MatMul(e, v) {ROUNDED}""",
}


@pytest.mark.parametrize("shared", BODIES)
def test_layers_that_share_int8_constants_run_and_do_not_saturate(tmp_path, workspace, shared):
    text = f"""g (float[1,16] x) => (float[1,16] y, float[1,16] z) {{ {BODIES[shared]}
        y = DequantizeLinear(i, step, low) z = DequantizeLinear(j, step, low) }}"""
    full = np.full((16, 16), 125, np.int8)
    constants = {"w": full, "w2": full, "zero": np.int8(0), "low": np.uint8(0), "one": 1.0, "two": 2.0, "step": 2500.0}
    used = {name: value for name, value in constants.items() if f" {name}," in text.replace("(", " ").replace(")", ",")}
    path, x = write_network(tmp_path / "n.onnx", text, used), {"x": np.full((1, 16), 250, np.float32)}
    workspace.set_source(path)
    built = workspace.run(workspace.build("ort-cpu").result().name, x).result()
    for outputs in (Reference(read_onnx(path)).run(x), built):
        assert {value for array in outputs.values() for value in array.flat} == {16 * 125 * 250}
