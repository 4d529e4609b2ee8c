"""What an operator's function is told about the layer that it computes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from workbench.network.tensors import Array

# Takes the layer and its operands, with None for one that is left out. Gives a tensor, or a tuple of them.
Operator = Callable[..., Any]

_FLOAT_TYPES = {
    ir.DataType.FLOAT: torch.float32,
    ir.DataType.DOUBLE: torch.float64,
    ir.DataType.FLOAT16: torch.float16,
    ir.DataType.BFLOAT16: torch.bfloat16,
}
# PyTorch has little arithmetic for the wider unsigned types.
_OTHER_TYPES = {
    ir.DataType.BOOL: torch.bool,
    ir.DataType.INT8: torch.int8,
    ir.DataType.UINT8: torch.uint8,
    ir.DataType.INT16: torch.int16,
    ir.DataType.UINT16: torch.int32,
    ir.DataType.INT32: torch.int32,
    ir.DataType.UINT32: torch.int64,
    ir.DataType.INT64: torch.int64,
    ir.DataType.UINT64: torch.int64,
}
_TYPES = {int(key): dtype for key, dtype in (_FLOAT_TYPES | _OTHER_TYPES).items()}


class UnsupportedForm(Exception):
    """The table has the operator, but not with these attributes or types. The message says which."""


@dataclass(frozen=True, eq=False)
class Layer:
    name: str  # The user's layer, which for a node of a local function is the call.
    op: str
    opset: int
    attributes: Mapping[str, Any]
    inputs: tuple[str, ...]  # The names of its tensors.
    outputs: tuple[str, ...]
    training: bool  # Whether Dropout drops, and whether BatchNormalization takes the batch's statistics.
    device: torch.device
    dtype: torch.dtype | None  # Stands for every float type of the file. None in shape arithmetic, which keeps them.

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def either(self, operand: Any, name: str, default: Any = None) -> Any:
        """A setting that was an attribute in older operator sets and is an operand in newer ones."""
        return self.attributes.get(name, default) if operand is None else operand

    def type_of(self, onnx_type: int) -> torch.dtype:
        if onnx_type not in _TYPES:
            raise UnsupportedForm(f"the type {ir.DataType(onnx_type).name.lower()}")
        dtype = _TYPES[onnx_type]
        return self.dtype if dtype.is_floating_point and self.dtype is not None else dtype

    @property
    def float_type(self) -> torch.dtype:
        return self.dtype or torch.float32


def as_tensor(array: Array) -> torch.Tensor:
    """A copy on the host."""
    dtype = ir.DataType.from_numpy(array.dtype)
    if dtype in (ir.DataType.INT4, ir.DataType.UINT4):
        return torch.from_numpy(array.astype(np.int8))
    if dtype not in _TYPES:
        raise UnsupportedForm(f"the type {dtype.name.lower()}")
    plain = np.float32 if dtype == ir.DataType.BFLOAT16 else array.dtype
    return torch.from_numpy(np.array(array, plain, order="C")).to(_TYPES[dtype])


def widened(x: torch.Tensor) -> torch.Tensor:
    """For squares and long sums, which overflow in fp16."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def pad_order(before: Sequence[int], after: Sequence[int]) -> list[int]:
    """Pads as `torch.nn.functional.pad` takes them, from the last axis to the first."""
    return [size for pair in zip(before[::-1], after[::-1], strict=True) for size in pair]
