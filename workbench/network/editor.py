"""Adding nodes and weights to a graph, under names that nothing else has."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.network.graph import SOURCES, name_of, set_source_layers
from workbench.network.tensors import Array


class Namer:
    """Hands out names that nothing else has."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._next: dict[str, int] = {}

    def __call__(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._next[wanted] = self._next.get(wanted, 1) + 1
            name = f"{wanted}_{self._next[wanted]}"
        self._taken.add(name)
        return name


class GraphEditor:
    """Makes nodes and weights for a graph, under names that do not clash with what it holds."""

    def __init__(self, graph: ir.Graph) -> None:
        self.graph = graph

    # The names in use are collected on first need, so an editor that changes nothing costs nothing.
    @cached_property
    def _node_name(self) -> Namer:
        return Namer(map(name_of, self.graph.all_nodes()))

    @cached_property
    def tensor_name(self) -> Namer:
        return Namer(ir.convenience.create_value_mapping(self.graph))

    def weight(self, name: str, array: Array) -> ir.Value:
        tensor = ir.tensor(np.asarray(array, order="C"), name=self.tensor_name(name))
        value = ir.val(tensor.name, tensor.dtype, np.shape(array), const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def node(
        self,
        op: str,
        name: str,
        inputs: Sequence[ir.Value | None],
        *,
        domain: str = "",
        sources: Iterable[str] = (),
        **attributes: Any,
    ) -> ir.Node:
        """A node with one output, not yet placed in the graph."""
        node = ir.node(op, inputs, attributes, domain=domain, name=self._node_name(name))
        node.outputs[0].name = self.tensor_name(name)
        if sources:
            set_source_layers(node, sources)
        return node

    def adopt(self, node: ir.Node, name: str, sources: Iterable[str]) -> None:
        """Rename a node from another graph, and its outputs, so that it can join this one."""
        node.name, node.version = self._node_name(name), None
        for value in (value for value in node.outputs if value.name):
            value.name = self.tensor_name(name)
        node.metadata_props.pop(SOURCES, None)
        if sources:
            set_source_layers(node, sources)

    def append(self, op: str, name: str, inputs: Sequence[ir.Value | None], **attributes: Any) -> ir.Value:
        """Add a node at the end, and return its output."""
        node = self.node(op, name, inputs, **attributes)
        self.graph.append(node)
        return node.outputs[0]
