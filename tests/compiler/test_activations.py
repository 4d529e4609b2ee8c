import numpy as np
import pytest

from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after
from workbench.compiler.ir.activations import ACTIVATIONS, recognized
from workbench.compiler.ir.expressions import FLOAT16, FLOAT32, Number, Total, call, rewritten
from workbench.targets.c.instructions import Cpu, instructions_named
from workbench.targets.c.kernels.table import kernel_table
from workbench.targets.cudnn.kernel_table import KERNELS

X = Total()


@pytest.mark.parametrize("name", [name for name, row in ACTIVATIONS.items() if row.operator])
def test_each_activation_is_its_onnx_operator_and_fuses_on_both_targets(name):
    operator = ACTIVATIONS[name].operator
    net = Net(opset=24 if operator == "Swish" else 20)
    model = net.finish(getattr(net, operator)(net.MatMul(net.input("x", [64, 64]), net.normal(64, 64) / 3)))
    (product,) = after("fuse_epilogue", model)
    assert product.epilogue.activation.name == name
    assert KERNELS.accepts(product) and kernel_table(Cpu(instructions_named("portable"), 1)).accepts(product)


def gelu(root=2**0.5):
    return call("mul", 0.5, call("mul", call("add", 1, call("erf", call("div", X, root))), X))


def gelu_tanh():
    inner = call("mul", call("add", X, call("mul", 0.044715, call("pow", X, 3))), (2 / np.pi) ** 0.5)
    return call("mul", call("mul", X, 0.5), call("add", call("tanh", inner), 1))


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        (gelu(), "gelu"),
        (gelu_tanh(), "gelu_tanh"),
        (call("div", X, call("add", 1, call("exp", call("neg", X)))), "silu"),
        (call("div", call("mul", X, call("min", call("max", call("add", X, 3), 0), 6)), 6), "hard_swish"),
        (call("max", 0, call("min", X, 6)), "relu6"),
        (call("min", call("max", X, -1), 1), "clamp"),
        (gelu(1.4), "function"),
        (call("min", gelu(), 5e4), "function"),
        (call("mul", X, call("sigmoid", call("mul", X, 1.702))), "function"),
        (call("where", call("equal", X, 3.33), 0, gelu()), "function"),
        (call("add", gelu(), call("max", call("sub", 0.01, call("abs", call("sub", X, 3.05))), 0)), "function"),
        (
            call("add", gelu(), call("exp", call("mul", call("abs", call("add", call("mul", X, 7), 90)), -50))),
            "function",
        ),
    ],
)
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16])
def test_a_spelling_is_named_and_a_lookalike_is_not(expression, name, dtype):
    held = rewritten(expression, lambda x: Number(float(dtype.type(x.value))) if isinstance(x, Number) else x)
    assert recognized(held, dtype).name == name
