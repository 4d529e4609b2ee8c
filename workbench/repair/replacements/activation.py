"""Replacing a layer with an activation function."""

from typing import Literal

import onnx_ir as ir
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.network.graph import rank_of
from workbench.network.splice import Splice
from workbench.repair.per_channel import Number
from workbench.repair.replacement import Replacement

# The operator of each, and the first operator set that has it in the form used here.
_OPS = {
    "relu": ("Relu", 7),
    "leaky-relu": ("LeakyRelu", 7),
    "elu": ("Elu", 7),
    "selu": ("Selu", 7),
    "tanh": ("Tanh", 7),
    "sigmoid": ("Sigmoid", 7),
    "softplus": ("Softplus", 7),
    "softsign": ("Softsign", 7),
    "swish": ("Sigmoid", 7),
    "hard-swish": ("HardSwish", 14),
    "gelu": ("Gelu", 20),
    "softmax": ("Softmax", 13),
}


class ActivationSettings(Record):
    function: Literal[*_OPS] = Field(  # type: ignore[valid-type]
        title="Function", description="Which activation. Softmax is over the channels."
    )
    alpha: Number | None = Field(
        None, title="Alpha", description="The slope of leaky-relu (0.01), or the depth of elu (1)."
    )


class Activation(Replacement[ActivationSettings]):
    name = "activation"
    title = "An activation"
    summary = "One of the usual activation functions."
    is_elementwise = True

    def opset(self, node: ir.Node, model: ir.Model, settings: ActivationSettings) -> int:
        return _OPS[settings.function][1]

    def apply(self, splice: Splice, model: ir.Model, settings: ActivationSettings) -> None:
        function, attributes = settings.function, dict[str, float]()
        if settings.alpha is not None:
            if function not in ("leaky-relu", "elu"):
                raise InputError(f"{function} has no alpha.", "Leave it out.")
            attributes["alpha"] = settings.alpha
        if function == "softmax":
            attributes["axis"] = 0 if rank_of(splice.x) == 1 else 1
        y = splice.add(_OPS[function][0], splice.x, **attributes)
        splice.finish(splice.add("Mul", splice.x, y) if function == "swish" else y)
