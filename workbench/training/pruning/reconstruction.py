"""Refitting a pruned network's layers by least squares, before any training.

Going from the first layer to the last, each convolution and dense layer is given the weights with which its present
inputs come nearest to what it gave in the unpruned network. So it makes up for the channels that it has lost, and for
the errors of the layers before it. A few hundred samples are enough for that, where training would need far more.

The change to the weights is damped, by as much as does best on samples that are held out of the fit.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from math import ceil, prod

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor
from torch.nn import functional

from workbench.network.editor import GraphEditor
from workbench.network.graph import attributes_of, downstream_values, name_of, operand, outer_operands
from workbench.network.tensors import Array
from workbench.training.module.layer import Layer, pad_order
from workbench.training.module.operators.window import window_of
from workbench.training.module.weights import replace_operand
from workbench.training.pruning.channels import ChannelGraph
from workbench.training.pruning.trace import stretch

_ROWS_FOR_A_WEIGHT, _FEWEST_ROWS, _MOST_VALUES = 16, 16_384, 2**25
_DAMPINGS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # As shares of the mean variance of the inputs.
_HELD_OUT = 5  # One run in so many.


def reconstruct(
    original: ir.Model,
    pruned: ir.Model,
    channels: ChannelGraph,
    is_kept: Array,
    runs: Sequence[Sequence[Tensor]],
    progress: Callable[[int, int], None],
) -> None:
    """Changes `pruned` in place. `channels` are its own, as they were numbered before the cut."""
    narrowed = {value for value, each in channels.tensors.items() if not is_kept[each.numbers].all()}
    damaged = downstream_values(
        pruned.graph, (node.outputs[0] for node in channels.readers if node.inputs[0] in narrowed)
    )
    layers = [node for node in channels.readers if node.outputs[0] in damaged and _can_refit(node)]
    twins = {name_of(node.outputs[0]): node for node in original.graph}
    teacher, student = _Front(original, runs), _Front(pruned, runs)
    editor, generator = GraphEditor(pruned.graph), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for done, node in enumerate(layers):
            progress(done, len(layers))
            result, twin = node.outputs[0], twins[name_of(node.outputs[0])]
            kept = torch.from_numpy(is_kept[channels.tensors[result].numbers]) if result in narrowed else slice(None)
            layer = _Linear(pruned, node, channels.untouchable)
            count = min(
                max(_ROWS_FOR_A_WEIGHT * layer.depth, _FEWEST_ROWS), _MOST_VALUES // layer.depth // layer.groups
            )
            inputs, targets = [], []
            for x, y in zip(student.advance_to(node), teacher.advance_past(twin), strict=True):
                wanted = y.movedim(1, -1) if node.op_type == "Conv" else y
                wanted = wanted.reshape(-1, wanted.shape[-1])
                rows = torch.randperm(len(wanted), generator=generator)[: ceil(count / len(runs))]
                inputs.append(layer.rows(x, rows))
                targets.append(wanted[rows][:, kept])
            layer.refit(editor, inputs, targets)


def _can_refit(node: ir.Node) -> bool:
    attributes = attributes_of(node)
    return node.op_type != "ConvTranspose" and attributes.get("alpha", 1) == attributes.get("beta", 1) == 1


def live_tensors(graph: ir.Graph, at: ir.Node) -> list[ir.Value]:
    """What has been computed before a layer, and is read by that layer or a later one."""
    nodes, computed = list(graph), downstream_values(graph, graph.inputs)
    later = nodes[nodes.index(at) :]
    made = {value for node in later for value in node.outputs}
    return list(dict.fromkeys(v for node in later for v in outer_operands(node) if v in computed and v not in made))


class _Front:
    """All the runs, stopped before one layer. Each layer is thus computed about once, and few tensors are held."""

    def __init__(self, model: ir.Model, runs: Sequence[Sequence[Tensor]]) -> None:
        self._model, self._values, self._runs = model, list(model.graph.inputs), [tuple(run) for run in runs]

    def advance_to(self, node: ir.Node) -> list[Tensor]:
        """Gives the layer's input in each run."""
        values = live_tensors(self._model.graph, node)
        run = stretch(self._model, self._values, values)
        for index, tensors in enumerate(self._runs):
            self._runs[index] = run(*tensors)
        self._values = values
        assert node.inputs[0] is not None
        return [tensors[values.index(node.inputs[0])] for tensors in self._runs]

    def advance_past(self, node: ir.Node) -> Iterator[Tensor]:
        """Gives the layer's result in each run, one at a time."""
        self.advance_to(node)
        run = stretch(self._model, self._values, node.outputs)
        return (run(*tensors)[0] for tensors in self._runs)


class _Linear:
    """A convolution or a dense layer as a product of rows and a matrix for each of its groups."""

    def __init__(self, model: ir.Model, node: ir.Node, untouchable: Container[ir.Node]) -> None:
        self._untouchable = untouchable
        self._model, self._node, self.groups = model, node, node.attributes.get_int("group", 1)
        self._is_by_column = node.op_type != "Conv" and not node.attributes.get_int("transB")
        self._weight = self._constant(node.inputs[1])
        self._weight = self._weight.T if self._is_by_column else self._weight
        self.depth = prod(self._weight.shape[1:])

    def rows(self, x: Tensor, chosen: Tensor) -> Tensor:
        """The inputs of the chosen results."""
        if self._node.op_type != "Conv":
            return x.reshape(-1, self.depth)[chosen]
        layer = Layer("", "Conv", 0, attributes_of(self._node), (), (), False, x.device, x.dtype)
        window = window_of(layer, x.shape[2:], self._weight.shape[2:])
        x, rank = functional.pad(x, pad_order(window.before, window.after)), x.ndim - 2
        for axis in range(rank):
            x = x.unfold(2 + axis, window.spans[axis], window.strides[axis])[..., :: window.dilations[axis]]
        x = x.movedim(1, 1 + rank)
        return x[torch.unravel_index(chosen, x.shape[: 1 + rank])].flatten(1)

    def refit(self, editor: GraphEditor, inputs: list[Tensor], targets: list[Tensor]) -> None:
        """The lists have an entry for each run, and are emptied."""
        is_held = torch.cat([torch.full((len(x),), i % _HELD_OUT == 1) for i, x in enumerate(inputs)])
        x, y = torch.cat(inputs), torch.cat(targets)
        inputs.clear()
        if is_held.all() or not is_held.any() or not (x.isfinite().all() and y.isfinite().all()):
            return
        if (bias := operand(self._node, 2)) is not None:
            if prod((added := self._constant(bias)).shape[:-1]) > 1:
                return  # A Gemm can add something else to each row.
            y = y - added.reshape(-1)
        offset = self._offset(y.shape[1])
        weights, shifts = [], []
        for own, wanted, weight in zip(
            x.chunk(self.groups, 1), y.chunk(self.groups, 1), self._weight.flatten(1).chunk(self.groups), strict=True
        ):
            change, shift = _ridge(own, wanted - own @ weight.T, is_held, offset is not None)
            weights.append(weight + change.T)
            shifts.append(shift)
        weight = torch.cat(weights).reshape(self._weight.shape)
        replace_operand(editor, self._node, 1, (weight.T if self._is_by_column else weight).numpy())
        if offset is not None:
            node, position, sign = offset
            old = self._constant(node.inputs[position]).numpy()
            replace_operand(editor, node, position, old + sign * np.reshape(torch.cat(shifts).numpy(), old.shape))

    def _offset(self, width: int) -> tuple[ir.Node, int, int] | None:
        """Where a constant can be added to each channel: the bias, the next layer's bias, or a batch norm's mean."""
        places, users = [(self._node, 2, 1)], self._node.outputs[0].uses()
        if len(users) == 1 and not self._node.outputs[0].is_graph_output():
            ((user, position),) = users
            places += {"Add": [(user, 1 - position, 1)], "BatchNormalization": [(user, 3, -1)]}.get(user.op_type, [])
        computed = downstream_values(self._model.graph, self._model.graph.inputs)
        for node, position, sign in places:
            if (
                (value := operand(node, position)) is not None
                and value not in computed
                and node not in self._untouchable
            ):
                shape = self._constant(value).shape
                axis = -1 if node.op_type != "Add" or self._node.op_type != "Conv" else 1 - self._weight.ndim
                if prod(shape) == width and shape[axis:][:1] in ((width,), ()) and len(shape) >= -axis:
                    return node, position, sign
        return None

    def _constant(self, value: ir.Value | None) -> Tensor:
        assert value is not None
        return stretch(self._model, [], [value])()[0]


def _ridge(x: Tensor, y: Tensor, is_held: Tensor, has_shift: bool) -> tuple[Tensor, Tensor]:
    """The matrix and the row with which `x @ matrix + row` comes nearest to `y`."""
    x_mean, y_mean = (each.mean(0) * has_shift for each in (x, y))
    x, y = x - x_mean, y - y_mean
    fit, held = _Problem(x[~is_held], y[~is_held]), (x[is_held], y[is_held])
    best, least = None, float(held[1].square().sum())
    for damping in _DAMPINGS[::-1]:
        if (matrix := fit.solved(damping)) is None or not (
            error := float((held[1] - held[0] @ matrix).square().sum())
        ) < least:
            break
        best, least = damping, error
    del fit
    matrix = None if best is None else _Problem(x, y).solved(best)
    matrix = x.new_zeros(x.shape[1], y.shape[1]) if matrix is None else matrix
    return matrix, y_mean - x_mean @ matrix


class _Problem:
    """Ridge regression, in whichever of its two forms has the smaller matrix to factor."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self._x, self._is_tall = x, x.shape[0] >= x.shape[1]
        self._gram, self._right = (x.T @ x, x.T @ y) if self._is_tall else (x @ x.T, y)
        self._scale = float(self._gram.trace()) / x.shape[1]

    def solved(self, damping: float) -> Tensor | None:
        damped = self._gram.clone()
        damped.diagonal().add_(damping * self._scale)
        factor, failure = torch.linalg.cholesky_ex(damped)
        if failure:
            return None
        solution = torch.cholesky_solve(self._right, factor)
        return solution if self._is_tall else self._x.T @ solution
