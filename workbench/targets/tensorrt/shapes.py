"""The optimization profile: the smallest, the usual and the largest shape of each input."""

import onnx_ir as ir

from workbench.base.errors import InputError, unknown_name
from workbench.network.graph import name_of, tensor_info
from workbench.network.ranges import range_of
from workbench.network.tensors import TensorInfo, shape_text
from workbench.targets.tensorrt.spec import PlanOptions, parse_shapes


def shape_ranges(written: ir.Model, batch: int, options: PlanOptions) -> dict[str, list[list[int]]]:
    inputs = {name_of(value): value for value in written.graph.inputs}
    if unknown := sorted(options.ranged_inputs - inputs.keys()):
        raise unknown_name("input", unknown[0], inputs)
    if options.max_batch and not any(tensor_info(value).has_open_batch for value in inputs.values()):
        raise InputError(
            "The network's batch size is fixed, so max_batch has nothing to vary.",
            "Leave it out, or free the first axis with `workbench shape PROJECT INPUT=batch,...`.",
        )
    smallest, largest, ranges = parse_shapes(options.min_shapes), parse_shapes(options.max_shapes), {}
    for name, value in inputs.items():
        tensor = tensor_info(value)
        least = usual = most = tensor.sized(batch)
        if any(map(range_of, tensor.shape or ())):
            ends = [_ends(tensor, axis, size) for axis, size in enumerate(usual)]
            least, most = tuple(low for low, _ in ends), tuple(high for _, high in ends)
        if options.max_batch and tensor.has_open_batch:
            least, most = (1, *least[1:]), (options.max_batch, *most[1:])
        # Where the options narrow a range, the usual size moves with them.
        usual = _within(tensor, usual, smallest.get(name, least), largest.get(name, most))
        shapes = smallest.get(name, least), usual, largest.get(name, most)
        if options.max_batch and tensor.has_open_batch:
            _check_batches(name, shapes[0], shapes[2], options.max_batch)
        _check(name, value, shapes)
        ranges[name] = [list(shape) for shape in shapes]
    return ranges


def _ends(tensor: TensorInfo, axis: int, usual: int) -> tuple[int, int]:
    """Of a range, the smallest and the largest size that the network takes."""
    own, limits = range_of((tensor.shape or ())[axis]), tensor.limits_of(axis)
    if own is None:
        return usual, usual
    return (limits.low, limits.high) if axis in tensor.varying_axes else (own.low, own.high)


def _within(
    tensor: TensorInfo, usual: tuple[int, ...], least: tuple[int, ...], most: tuple[int, ...]
) -> tuple[int, ...]:
    if not len(least) == len(usual) == len(most):
        return usual
    return tuple(
        min(max(n, least[axis]), most[axis]) if axis in tensor.varying_axes else n for axis, n in enumerate(usual)
    )


def _check_batches(name: str, least: tuple[int, ...], most: tuple[int, ...], max_batch: int) -> None:
    for option, shape, batch in (("min_shapes", least, 1), ("max_shapes", most, max_batch)):
        if shape[0] != batch:
            raise InputError(
                f"max_batch asks for batches from 1 to {max_batch}, but {option} gives '{name}' a batch of {shape[0]}.",
                f"Start that shape with {batch}, or leave max_batch out.",
            )


def _check(name: str, value: ir.Value, shapes: tuple[tuple[int, ...], ...]) -> None:
    least, usual, most = shapes
    if not len(least) == len(usual) == len(most) or not all(a <= n <= b for a, n, b in zip(*shapes, strict=True)):
        raise InputError(
            f"The input '{name}' is measured at {shape_text(usual)}, which does not lie between "
            f"{shape_text(least)} and {shape_text(most)}.",
            "Change max_batch, min_shapes or max_shapes, or the engine's batch size.",
        )
    for axis, size in enumerate(value.shape or ()):
        if isinstance(size, int) and least[axis] != most[axis]:
            raise InputError(
                f"The network fixes axis {axis} of '{name}' at {size}, so a plan cannot vary it.",
                "Export the network with that axis open, then set its usual size with `workbench shape`.",
            )
