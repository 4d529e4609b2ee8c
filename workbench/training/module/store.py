"""A network's weights and batch statistics as PyTorch tensors, and writing them back into the network."""

from collections.abc import Iterable, Mapping

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn

from workbench.base.errors import WorkbenchError
from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of
from workbench.training.module.layer import as_tensor
from workbench.training.module.weights import constants_by_name, set_constant


class WeightStore(nn.Module):
    """PyTorch forbids dots in names, so the tensors are registered by number."""

    anchor: Tensor  # Follows `to`, and so has the device and the type to compute in.

    def __init__(self, weights: Mapping[str, ir.Value], statistics: Mapping[str, ir.Value]) -> None:
        super().__init__()
        tensors = {name: _tensor_of(value) for name, value in {**weights, **statistics}.items()}
        dtype = torch.float64 if any(x.dtype == torch.float64 for x in tensors.values()) else torch.float32
        self.keys = {name: f"tensor_{index}" for index, name in enumerate(tensors)}
        self.register_buffer("anchor", torch.zeros(1, dtype=dtype), persistent=False)
        for name, key in self.keys.items():
            if name in weights:
                self.register_parameter(key, nn.Parameter(tensors[name].to(dtype)))
            else:
                self.register_buffer(key, tensors[name].to(dtype))

    def tensors(self) -> list[Tensor]:
        return [getattr(self, key) for key in self.keys.values()]

    def written_into(self, model: ir.Model) -> ir.Model:
        """A copy with these values. Each keeps its type, except that what has been trained in fp64 stays double."""
        model = model.clone()
        constants, widened = constants_by_name(model), {}
        for name, tensor in zip(self.keys, self.tensors(), strict=True):
            value, tensor = constants[name], tensor.detach().cpu()
            old = ir.convenience.get_const_tensor(value)
            assert old is not None
            if torch.equal(tensor, _tensor_of(value).to(tensor.dtype)):
                continue
            array = tensor.numpy() if tensor.dtype == torch.float64 else _rounded(tensor, old.dtype)
            if not np.isfinite(array).all():
                raise WorkbenchError(
                    f"Training has taken the weight '{name}' past what {old.dtype.numpy().name} can hold.",
                    "Train with a lower learning rate.",
                )
            set_constant(value, array.copy())
            if value.dtype != old.dtype:
                widened[value] = old.dtype
        _cast_for_users(model.graph, widened.items())
        return model


def _tensor_of(value: ir.Value) -> Tensor:
    array = constant_of(value)
    assert array is not None
    return as_tensor(array)


def _rounded(tensor: Tensor, dtype: ir.DataType) -> np.ndarray:
    with np.errstate(over="ignore"):
        return tensor.float().numpy().astype(dtype.numpy())


def _cast_for_users(graph: ir.Graph, widened: Iterable[tuple[ir.Value, ir.DataType]]) -> None:
    """The layers keep their type, since few runtimes have them in fp64."""
    editor = GraphEditor(graph)
    for value, dtype in widened:
        uses, home = list(value.uses()), value.graph
        cast = editor.node("Cast", f"{name_of(value)}.cast", [value], to=int(dtype))
        cast.outputs[0].type, cast.outputs[0].shape = ir.TensorType(dtype), value.shape
        assert home is not None
        if (constant := value.producer()) is not None:
            constant.append(cast)
        else:
            home[0].prepend(cast)
        for node, index in uses:
            node.replace_input_with(index, cast.outputs[0])
