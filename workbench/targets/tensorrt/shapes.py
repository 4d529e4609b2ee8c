"""The optimization profile: the smallest, the usual and the largest shape of each input."""

import onnx_ir as ir

from workbench.base.errors import InputError, unknown_name
from workbench.network.graph import name_of, tensor_info
from workbench.network.tensors import shape_text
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
        if options.max_batch and tensor.has_open_batch:
            least, most = (1, *usual[1:]), (options.max_batch, *usual[1:])
        shapes = smallest.get(name, least), usual, largest.get(name, most)
        if options.max_batch and tensor.has_open_batch:
            _check_batches(name, shapes[0], shapes[2], options.max_batch)
        _check(name, value, shapes)
        ranges[name] = [list(shape) for shape in shapes]
    return ranges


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
