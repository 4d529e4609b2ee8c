"""The operators that make, rearrange, cut, join or extend tensors, and those on sequences of tensors."""

from math import ceil, prod

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, pad_order


def _shape(layer: Layer, x: Tensor) -> Tensor:
    return torch.tensor(x.shape[layer.get("start", 0) : layer.get("end")], dtype=torch.int64, device=layer.device)


def _reshape(layer: Layer, x: Tensor, shape: list[int] | None = None) -> Tensor:
    sizes = layer.either(shape, "shape")
    return x.reshape([size if size or layer.get("allowzero") else x.shape[i] for i, size in enumerate(sizes)])


def _flatten(layer: Layer, x: Tensor) -> Tensor:
    axis = layer.get("axis", 1)
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


def _squeeze(layer: Layer, x: Tensor, axes: list[int] | int | None = None) -> Tensor:
    axes = layer.either(axes, "axes")
    return x.squeeze() if axes is None else x.squeeze(axes)


def _unsqueeze(layer: Layer, x: Tensor, axes: list[int] | int | None = None) -> Tensor:
    listed = [axes] if isinstance(axes, int) else layer.either(axes, "axes")
    for axis in sorted([axis % (x.ndim + len(listed)) for axis in listed]):
        x = x.unsqueeze(axis)
    return x


def _expand(layer: Layer, x: Tensor, shape: list[int]) -> Tensor:
    sizes = [1] * (x.ndim - len(shape)) + shape
    return x.expand([-1 if size == 1 and len(sizes) - i <= x.ndim else size for i, size in enumerate(sizes)])


def _slice(layer: Layer, x: Tensor, *operands: list[int] | None) -> Tensor:
    given = (*operands, None, None, None, None)
    starts, ends = layer.either(given[0], "starts"), layer.either(given[1], "ends")
    axes, steps = layer.either(given[2], "axes") or range(len(starts)), given[3] or [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        size = x.shape[axis]
        start, end = start + size if start < 0 else start, end + size if end < 0 else end
        if step < 0:
            x, start, end, step = x.flip(axis), size - 1 - max(start, 0), size - 1 - end, -step
        cut = slice(min(max(start, 0), size), min(max(end, 0), size), min(step, size + 1))
        x = x[(*[slice(None)] * (axis % x.ndim), cut)]
    return x


def _split(layer: Layer, x: Tensor, sizes: list[int] | None = None) -> tuple[Tensor, ...]:
    axis, count = layer.get("axis", 0), len(layer.outputs)
    whole, each = x.shape[axis], -(-x.shape[axis] // count)
    even = [min(each, max(whole - i * each, 0)) for i in range(count)]
    return tuple(torch.split(x, list(layer.either(sizes, "split") or even), axis))


def _pad(
    layer: Layer,
    x: Tensor,
    pads: list[int] | None = None,
    value: float | list[float] | None = None,
    axes: list[int] | None = None,
) -> Tensor:
    listed, mode = layer.either(pads, "pads") or layer.get("paddings", ()), layer.get("mode", "constant")
    before, after = [0] * x.ndim, [0] * x.ndim
    for i, axis in enumerate(range(x.ndim) if axes is None else axes):
        before[axis], after[axis] = listed[i], listed[i + len(listed) // 2]
    order = pad_order(before, after)
    cuts = [min(pad, 0) for pad in order]
    if mode == "constant":
        filling = (value or [0])[0] if isinstance(value, list) else layer.either(value, "value", 0)
        x = functional.pad(x, [max(pad, 0) for pad in order], value=filling)
        return functional.pad(x, cuts) if any(cuts) else x
    x = functional.pad(x, cuts) if any(cuts) else x
    for axis, size in enumerate(x.shape):
        if before[axis] > 0 or after[axis] > 0:
            places = torch.arange(-max(before[axis], 0), size + max(after[axis], 0), device=x.device)
            if mode == "reflect" and size > 1:
                places = size - 1 - (places % (2 * size - 2) - size + 1).abs()
            x = x.index_select(axis, places % size if mode == "wrap" else places.clamp(0, size - 1))
    return x


def _depth_to_space(layer: Layer, x: Tensor) -> Tensor:
    block, (count, _, height, width) = layer.get("blocksize"), x.shape
    if layer.get("mode", "DCR") == "CRD":
        return functional.pixel_shuffle(x, block)
    blocks = x.reshape(count, block, block, -1, height, width).permute(0, 3, 4, 1, 5, 2)
    return blocks.reshape(count, -1, height * block, width * block)


def _space_to_depth(layer: Layer, x: Tensor) -> Tensor:
    block, (count, channels, height, width) = layer.get("blocksize"), x.shape
    if layer.get("mode", "DCR") == "CRD":
        return functional.pixel_unshuffle(x, block)
    blocks = x.reshape(count, channels, height // block, block, width // block, block).permute(0, 3, 5, 1, 2, 4)
    return blocks.reshape(count, -1, height // block, width // block)


def _constant_of_shape(layer: Layer, shape: list[int]) -> Tensor:
    value = layer.get("value", torch.zeros(()))
    dtype = (layer.dtype or value.dtype) if value.is_floating_point() else value.dtype
    return value.to(layer.device, dtype).reshape(()).expand(shape)  # type: ignore[no-any-return]


def _range(layer: Layer, start: float, limit: float, step: float) -> Tensor:
    dtype = layer.float_type if isinstance(start, float) else torch.int64
    return start + step * torch.arange(max(ceil((limit - start) / step), 0), dtype=dtype, device=layer.device)


def _eye_like(layer: Layer, x: Tensor) -> Tensor:
    dtype = layer.type_of(layer.get("dtype")) if layer.get("dtype") else x.dtype
    return torch.ones(x.shape, dtype=dtype, device=x.device).triu(layer.get("k", 0)).tril(layer.get("k", 0))


def _split_to_sequence(layer: Layer, x: Tensor, sizes: list[int] | int | None = None) -> list[Tensor]:
    axis = layer.get("axis", 0)
    return list(x.unbind(axis) if sizes is None and not layer.get("keepdims", 1) else torch.split(x, sizes or 1, axis))


def _sequence_insert(layer: Layer, items: list[Tensor], x: Tensor, at: int | list[int] | None = None) -> list[Tensor]:
    at = at[0] if isinstance(at, list) else len(items) if at is None else at
    return [*items[:at], x, *items[at:]]


def _concat_from_sequence(layer: Layer, items: list[Tensor]) -> Tensor:
    return torch.stack(items, layer.get("axis")) if layer.get("new_axis") else torch.cat(items, layer.get("axis"))


def _concat(layer: Layer, *operands: Tensor) -> Tensor:
    return torch.cat(operands, layer.get("axis", 1))


def _sequence_construct(layer: Layer, *items: Tensor) -> list[Tensor]:
    return list(items)


OPERATORS: dict[str, Operator] = {
    "Concat": _concat,
    "ConcatFromSequence": _concat_from_sequence,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "EyeLike": _eye_like,
    "Flatten": _flatten,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "SequenceAt": lambda layer, items, at: items[at],
    "SequenceConstruct": _sequence_construct,
    "SequenceEmpty": lambda layer: [],
    "SequenceInsert": _sequence_insert,
    "SequenceLength": lambda layer, items: torch.tensor(len(items), device=layer.device),
    "Shape": _shape,
    "Size": lambda layer, x: torch.tensor(x.numel(), device=layer.device),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": _squeeze,
    "Tile": lambda layer, x, repeats: x.repeat(repeats),
    "Transpose": lambda layer, x: x.permute(list(layer.get("perm") or range(x.ndim - 1, -1, -1))),
    "Trilu": lambda layer, x, k=None: x.triu(k or 0) if layer.get("upper", 1) else x.tril(k or 0),
    "Unsqueeze": _unsqueeze,
}
