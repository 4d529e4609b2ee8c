"""Running a graph in PyTorch, as a plain loop over its layers.

Exporters compute sizes inside the graph: `Reshape(x, Concat(Gather(Shape(x), 0), -1))`. On a GPU, each such size would
make the host wait, and `torch.compile` could not see through it. So the layers that depend only on constants and on
shapes run on the host, once for each set of input shapes, during the first call. That call leaves a plan: the other
layers, and the values that they need from the host. Later calls only follow the plan.

Each tensor has a numbered slot, which is emptied after its last use.
"""

import operator
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import onnx_ir as ir
import torch
from torch import Tensor

from workbench.base.errors import InputError
from workbench.network.graph import (
    constant_of,
    is_random,
    name_of,
    operand,
    outer_operands,
    source_layers,
    subgraphs_of,
)
from workbench.network.traversal import reachable
from workbench.training.module.fusion import fused
from workbench.training.module.layer import Layer, Operator, as_tensor
from workbench.training.module.operators.table import DATA_DEPENDENT_SIZES, HOST_OPERANDS, SCALAR_OPERANDS
from workbench.training.module.steps import NOTHING, UNUSED, Step

_AT_LAYER = "In the layer "


class Mode(NamedTuple):
    training: bool
    device: torch.device
    dtype: torch.dtype | None


_ON_HOST = Mode(False, torch.device("cpu"), None)


@dataclass(frozen=True)
class Setup:
    """What a graph and its subgraphs share."""

    opset: int
    operators: Mapping[str, Operator]
    weights: Container[ir.Value] = ()  # Constants in the file that are given at each call.
    held: Container[ir.Node] = ()  # Layers that behave in training as they do in inference.


class _Plan(NamedTuple):
    slots: tuple[Any, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]


class Program:
    """Computes `outputs` from `inputs`, which include the weights."""

    def __init__(self, graph: ir.Graph, inputs: Sequence[ir.Value], outputs: Sequence[ir.Value], setup: Setup) -> None:
        self._inputs, self._outputs, self._setup = list(inputs), list(outputs), setup
        given = set(inputs)
        values = reachable(outputs, lambda v: self._operands(n) if v not in given and (n := v.producer()) else ())
        self._constants = [value for value in values if value not in given and constant_of(value) is not None]
        needed = {value.producer() for value in set(values) - given - set(self._constants)}
        self.nodes = [node for node in graph if node in needed]
        self._subprograms = {
            inner: Program(inner, [*inner.inputs, *self._outer(node)], inner.outputs, setup)
            for node in self.nodes
            for inner in subgraphs_of(node)
        }
        for node in self.nodes:
            if node.domain or node.op_type not in setup.operators:
                raise InputError(
                    f"The layer '{source_layers(node)[0]}' has the operator {node.op_type}, which cannot be trained.",
                    "Replace it on the Repair page or with `workbench repair`, or cut the network before it.",
                )
        self._on_host = self._host_nodes()
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._placed: dict[tuple[ir.Value, torch.device, torch.dtype | None], Tensor] = {}

    def __call__(self, mode: Mode, *inputs: Any) -> tuple[Any, ...]:
        key = (mode.training, mode.device, mode.dtype, *[shape_key(x) for x in inputs])
        if key not in self._plans:
            return self._first_call(key, mode, inputs)
        plan = self._plans[key]
        slots = [None, None, *inputs, *plan.slots]
        for step in plan.steps:
            _run(step, slots)
        return tuple([slots[slot] for slot in plan.outputs])

    def _outer(self, node: ir.Node) -> list[ir.Value]:
        """What a layer's subgraphs have to be given: the weights, and the tensors that are computed outside."""
        read = [
            value
            for graph in subgraphs_of(node)
            for value in (*(each for inner in graph.all_nodes() for each in inner.inputs), *graph.outputs)
            if value is not None and value in self._setup.weights
        ]
        outside = outer_operands(node) if subgraphs_of(node) else ()
        return list(dict.fromkeys([*read, *(value for value in outside if constant_of(value) is None)]))

    def _operands(self, node: ir.Node) -> list[ir.Value | None]:
        return [*node.inputs, *self._outer(node)]

    def _host_nodes(self) -> set[ir.Node]:
        """Those whose results follow from the shapes of the inputs."""
        known, varying, nodes = {None, *self._constants}, set[ir.Value](), set()
        for node in self.nodes:
            operands = self._operands(node)
            reads_shape = node.op_type in ("Shape", "Size") and varying.isdisjoint(operands)
            if reads_shape or (known.issuperset(operands) and not is_random(node)):
                nodes.add(node)
                known.update(node.outputs)
                continue
            sizes = [operand(node, index) for index in HOST_OPERANDS.get(node.op_type, ())]
            is_open = node.op_type in DATA_DEPENDENT_SIZES or any(map(self._has_varying_sizes, subgraphs_of(node)))
            if is_open or not known.issuperset(sizes) or not varying.isdisjoint(operands):
                varying.update(node.outputs)
        self._varying = varying
        return nodes

    def _has_varying_sizes(self, subgraph: ir.Graph) -> bool:
        return bool(self._subprograms[subgraph]._varying)

    def _first_call(self, key: tuple[Any, ...], mode: Mode, inputs: Sequence[Any]) -> tuple[Any, ...]:
        host: dict[ir.Value, Any] = {}
        slots: list[Any] = [None, None, *inputs]
        slot_of = {value: 2 + index for index, value in enumerate(self._inputs)}
        kept: dict[int, Any] = {}  # The slots that are filled before the loop starts.
        last_use = {value: node for node in self.nodes for value in self._operands(node)}
        steps = []

        def on_host(value: ir.Value) -> Any:
            return host[value] if value in host else as_tensor(_array_of(value))

        def slot_for(value: ir.Value | None, op: str = "", position: int = 0) -> int:
            if value is None or value in slot_of:
                return NOTHING if value is None else slot_of[value]
            if _takes_numbers(op, position) or (position in SCALAR_OPERANDS.get(op, ()) and not on_host(value).ndim):
                content = on_host(value).tolist()
            elif value in host:
                content = _placed(host[value], mode)
            else:
                if (value, mode.device, mode.dtype) not in self._placed:
                    self._placed[value, mode.device, mode.dtype] = _placed(on_host(value), mode)
                content = self._placed[value, mode.device, mode.dtype]
            kept[len(slots)] = content
            slots.append(content)
            return len(slots) - 1

        for node in self.nodes:
            operands, function = self._operands(node), self._setup.operators[node.op_type]
            try:
                # What the plan keeps must be usable by any later call.
                with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
                    if node in self._on_host:
                        given: list[Any] = [v and (slots[slot_of[v]] if v in slot_of else on_host(v)) for v in operands]
                        given = [_numbers(x) if _takes_numbers(node.op_type, i) else x for i, x in enumerate(given)]
                        results = function(self._layer(node, _ON_HOST), *given)
                        host.update(zip(node.outputs, _as_tuple(results), strict=False))
                        continue
                    read = tuple(slot_for(value, node.op_type, index) for index, value in enumerate(operands))
                to_read = tuple(i for i, v in enumerate(operands) if v in slot_of and _takes_numbers(node.op_type, i))
                for value in node.outputs:
                    slot_of[value] = len(slots) if value in last_use or value in self._outputs else UNUSED
                    slots.append(None)
                ended = (v for v in operands if v in slot_of and last_use[v] is node and v not in self._outputs)
                dead = (UNUSED, *{slot_of[value] for value in ended if value is not None})
                written = tuple(slot_of[value] for value in node.outputs)
                steps.append(Step(function, self._layer(node, mode), read, to_read, written, dead))
                _run(steps[-1], slots)
            except Exception as error:
                error.add_note(_AT_LAYER + source_layers(node)[0])
                raise
        with torch.inference_mode(False):
            outputs = tuple(map(slot_for, self._outputs))
        filled = tuple(map(kept.get, range(2 + len(inputs), len(slots))))
        self._plans[key] = _Plan(filled, fused(steps, outputs) if mode.training else tuple(steps), outputs)
        return tuple(slots[slot] for slot in outputs)

    def _layer(self, node: ir.Node, mode: Mode) -> Layer:
        attributes = {name: self._attribute(each, mode) for name, each in node.attributes.items()}
        if node.op_type == "QuantizeLinear" and (zero := operand(node, 2)) is not None and zero.dtype is not None:
            attributes["output_dtype"] = int(zero.dtype)
        outputs = list(node.outputs)
        while (
            node.op_type != "Split" and len(outputs) > 1 and not (outputs[-1].uses() or outputs[-1].is_graph_output())
        ):
            outputs.pop()
        return Layer(
            name=source_layers(node)[0],
            op=node.op_type,
            opset=self._setup.opset,
            attributes=attributes,
            inputs=tuple("" if value is None else name_of(value) for value in node.inputs),
            outputs=tuple(map(name_of, outputs)),
            training=mode.training and node not in self._setup.held,
            device=mode.device,
            dtype=mode.dtype,
        )

    def _attribute(self, attribute: ir.Attr, mode: Mode) -> Any:
        if attribute.type == ir.AttributeType.GRAPH:
            return partial(self._subprograms[attribute.value], mode)
        return as_tensor(attribute.value.numpy()) if attribute.type == ir.AttributeType.TENSOR else attribute.value


def failed_layer(error: BaseException) -> str | None:
    """The layer at which a program's first call raised this error."""
    notes = (note for note in getattr(error, "__notes__", ()) if note.startswith(_AT_LAYER))
    return next((note.removeprefix(_AT_LAYER) for note in notes), None)


def _run(step: Step, slots: list[Any]) -> None:
    operands = [slots[slot] for slot in step.operands]
    for position in step.to_read:
        operands[position] = operands[position].tolist()
    for slot, result in zip(step.results, _as_tuple(step.operator(step.layer, *operands)), strict=False):
        slots[slot] = result
    for slot in step.dead:
        slots[slot] = None


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def shape_key(x: Tensor | list[Tensor]) -> tuple[Any, ...]:
    """Under `torch.compile`, `index` also fixes each size that the compiler would have left open."""
    return tuple([shape_key(each) for each in x] if isinstance(x, list) else [operator.index(n) for n in x.shape])


def _takes_numbers(op: str, position: int) -> bool:
    return position in HOST_OPERANDS.get(op, ())


def _numbers(x: Tensor | None) -> Any:
    return None if x is None else x.tolist()


def _array_of(value: ir.Value) -> Any:
    array = constant_of(value)
    assert array is not None, value.name
    return array


def _placed(x: Any, mode: Mode) -> Any:
    if isinstance(x, list):
        return [_placed(each, mode) for each in x]
    return x.to(mode.device, mode.dtype if x.is_floating_point() else None)
