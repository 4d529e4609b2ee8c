"""What is checked in an ONNX file's message before anything is built from it."""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import prod
from pathlib import Path

import onnx

from workbench.base import limits
from workbench.base.errors import InputError

_Body = onnx.GraphProto | onnx.FunctionProto
_Identifier = tuple[str, str, str]


def damaged(path: Path, why: str) -> InputError:
    return InputError(f"{path} cannot be read as an ONNX network: {why}.", "Export or copy the network again.")


def check_message(proto: onnx.ModelProto, path: Path) -> None:
    """Refuse one that is past a limit, or whose names are not text."""
    extent = _LayerCounter(proto, path)
    limits.LAYERS.check(extent.layers_in(proto.graph, 0), f"With each call of a function written out, {path} has")
    for function in proto.functions:
        extent.layers_in(function, 0)
    names = [opset.domain for opset in proto.opset_import]
    for body in chain(bodies_in(proto.graph), *map(bodies_in, proto.functions)):
        names += _names_in(body)
        for tensor in (*attribute_tensors(body), *getattr(body, "initializer", ())):
            limits.AXES.check(len(tensor.dims), f"In {path}, the weight '{tensor.name}' has")
            if min(tensor.dims, default=0) < 0:
                raise damaged(path, f"the weight '{tensor.name}' has a negative size")
            limits.TENSOR.check(prod(filter(None, tensor.dims)), f"In {path}, the weight '{tensor.name}' has")
            names += [tensor.name, *(entry.value for entry in tensor.external_data)]
    # Protocol Buffers gives bytes for a string that it cannot decode.
    if not all(isinstance(name, str) for name in names):
        raise damaged(path, "one of its names is not text in UTF-8")


def bodies_in(body: _Body) -> Iterator[_Body]:
    """A graph or a function, and every graph within it."""
    yield body
    for graph in _graphs_of(_attributes_in(body)):
        yield from bodies_in(graph)


def attribute_tensors(body: _Body) -> Iterator[onnx.TensorProto]:
    """Every tensor that it holds itself, other than its plain initializers."""
    sparse = list(getattr(body, "sparse_initializer", ()))
    for attribute in _attributes_in(body):
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
        sparse += [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def _attributes_in(body: _Body) -> Iterator[onnx.AttributeProto]:
    yield from getattr(body, "attribute_proto", ())
    for node in body.node:
        yield from node.attribute


def _graphs_of(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.GraphProto]:
    for attribute in attributes:
        yield from [attribute.g] * attribute.HasField("g")
        yield from attribute.graphs


def _names_in(body: _Body) -> Iterator[str]:
    yield body.name
    for node in body.node:
        yield from (node.name, node.op_type, node.domain, node.overload, *node.input, *node.output)
    yield from (attribute.name for attribute in _attributes_in(body))
    for value in (*body.input, *body.output, *body.value_info):
        if isinstance(value, onnx.ValueInfoProto):
            yield from (value.name, *(size.dim_param for size in value.type.tensor_type.shape.dim))
        else:
            yield value


class _LayerCounter:
    """Counts layers as they would be with every function inlined, looking at each function only once."""

    def __init__(self, proto: onnx.ModelProto, path: Path) -> None:
        self._path = path
        self._functions = {(each.domain, each.name, each.overload): each for each in proto.functions}
        self._counted: dict[tuple[_Identifier, int], int] = {}
        self._calling: set[_Identifier] = set()

    def layers_in(self, body: _Body, depth: int) -> int:
        if depth > limits.NESTING.most:
            raise limits.NESTING.passed(f"The subgraphs and functions of {self._path} are nested")
        limits.LAYERS.check(len(body.node), f"{self._path} has")
        layers = sum(self.layers_in(graph, depth + 1) for graph in _graphs_of(_attributes_in(body)))
        for node in body.node:
            identifier = (node.domain, node.op_type, node.overload)
            layers += 1 + (self._layers_of_call(identifier, depth + 1) if identifier in self._functions else 0)
        return layers

    def _layers_of_call(self, identifier: _Identifier, depth: int) -> int:
        if identifier in self._calling:
            raise damaged(self._path, f"its function '{identifier[1]}' calls itself, and so has no end")
        if (identifier, depth) not in self._counted:
            self._calling.add(identifier)
            self._counted[identifier, depth] = self.layers_in(self._functions[identifier], depth)
            self._calling.remove(identifier)
        return self._counted[identifier, depth]
