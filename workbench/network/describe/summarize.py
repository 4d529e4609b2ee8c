"""Summarizing a network and counting its work."""

from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.network.describe.folding import folding_of
from workbench.network.describe.graph_layout import lay_out
from workbench.network.graph import (
    OWN_DOMAIN,
    attributes_of,
    constant_of,
    is_random,
    name_of,
    notes_of,
    operand,
    tensor_info,
)
from workbench.network.operation_counts import multiply_adds, sizes_or_ones
from workbench.network.shapes.symbolic import at_usual_sizes
from workbench.network.summary import Family, GraphSummary, LayerInfo, NetworkSummary, WeightInfo
from workbench.network.tensors import TensorInfo, shape_text

_OPS_BY_FAMILY: dict[Family, str] = {
    "weighted": "Conv ConvTranspose Gemm MatMul LSTM GRU RNN QLinearConv QLinearMatMul MatMulNBits Einsum Attention",
    "activation": "Relu LeakyRelu PRelu Elu Selu Gelu Tanh Sigmoid HardSigmoid HardSwish Softplus Softsign "
    "Mish Clip Softmax LogSoftmax",
    "normalization": "BatchNormalization InstanceNormalization LayerNormalization GroupNormalization LRN",
    "pooling": "MaxPool AveragePool GlobalAveragePool GlobalMaxPool MaxUnpool ReduceMean Resize Upsample",
    "arithmetic": "Add Sub Mul Div Sum Pow Sqrt Exp Log Neg Abs Min Max Affine ScalingLayer",
    "shape": "Flatten Reshape Transpose Squeeze Unsqueeze Concat Split Slice Gather Shape Pad Expand Cast Identity",
}
_MOST_NOTED = 3
_FAMILY = {op: family for family, ops in _OPS_BY_FAMILY.items() for op in ops.split()}


def summarize(model: ir.Model) -> NetworkSummary:
    parts = tuple(model.graph.meta.get("workbench.parts", ()))
    graph = _graph(model.graph, model, ())
    if (sized := at_usual_sizes(model)) is not None:
        counted = zip(graph.layers, map(multiply_adds, sized.graph), strict=True)
        graph = graph.changed(layers=tuple(layer.changed(multiply_adds=count) for layer, count in counted))
    return NetworkSummary(
        **dict(graph),
        opset=model.opset_imports[""],
        notes=(*notes_of(model), *_notes_on_draws(model)),
        parts=parts if len(parts) > 1 else (),
        classes=tuple(model.graph.meta.get("workbench.classes", ())),
    )


def _notes_on_draws(model: ir.Model) -> list[str]:
    draws = [
        node
        for node in model.graph.all_nodes()
        if node.op_type not in ("Dropout", "If", "Loop", "Scan") and is_random(node)
    ]
    return [
        f"The layer '{node.name}' draws random numbers, so each run gives other outputs. To deploy a policy, "
        "replace it with its mean or likeliest value, which is the replacement deterministic."
        for node in draws[:_MOST_NOTED]
    ]


def _graph(graph: ir.Graph, model: ir.Model, within: tuple[ir.Graph, ...]) -> GraphSummary:
    info = cache(tensor_info)  # A tensor is described once, for the layer that makes it and those that read it.
    layers = tuple(_layer(node, info, _inner(node, model, (*within, graph))) for node in graph)
    drawing = lay_out(graph)
    return GraphSummary(
        inputs=tuple(map(tensor_info, graph.inputs)),
        outputs=tuple(map(tensor_info, graph.outputs)),
        layers=layers,
        drawing=drawing,
        folding=folding_of(layers, drawing),
    )


def _inner(node: ir.Node, model: ir.Model, within: tuple[ir.Graph, ...]) -> dict[str, GraphSummary]:
    graphs = {
        name: attribute.value for name, attribute in node.attributes.items() if isinstance(attribute.value, ir.Graph)
    }
    if (function := model.functions.get(node.op_identifier())) is not None and node.domain != OWN_DOMAIN:
        graphs[function.name] = function.graph
    return {name: _graph(graph, model, within) for name, graph in graphs.items() if graph not in within}


def _layer(node: ir.Node, info: Callable[[ir.Value], TensorInfo], inner: dict[str, GraphSummary]) -> LayerInfo:
    operands = [value for value in node.inputs if value is not None]
    stored = [value for value in operands if value.const_value is not None]
    return LayerInfo(
        name=name_of(node),
        op=node.op_type,
        domain=node.domain,
        family=_FAMILY.get(node.op_type, "other"),
        detail=_detail(node),
        inputs=tuple(info(value) for value in operands if value.const_value is None),
        outputs=tuple(info(value) for value in node.outputs if value.name),
        weights=tuple(_weight(value) for value in stored),
        attributes={name: _attribute_text(attribute) for name, attribute in node.attributes.items()},
        parameters=sum(prod(sizes_or_ones(value)) for value in stored if value.dtype != ir.DataType.INT64)
        + sum(layer.parameters for graph in inner.values() for layer in graph.layers),
        multiply_adds=multiply_adds(node),
        inner=inner,
    )


def _weight(value: ir.Value) -> WeightInfo:
    array = constant_of(value)
    if array is None or not array.size or array.dtype.kind not in "biuf":
        return WeightInfo(tensor=tensor_info(value))
    with np.errstate(all="ignore"):
        mean, deviation = float(array.mean(dtype=np.float32)), float(array.std(dtype=np.float32))
    return WeightInfo(
        tensor=tensor_info(value),
        low=float(array.min()),
        high=float(array.max()),
        mean=mean,
        deviation=deviation,
        values=tuple(map(float, array.ravel())) if array.size <= 6 else (),
    )


def _detail(node: ir.Node) -> str:
    weights = sizes_or_ones(operand(node, 1))
    if node.op_type == "Conv" and len(weights) > 2:
        channels = weights[1] * (node.attributes.get_int("group") or 1)
        return f"{'×'.join(map(str, weights[2:]))}, {channels} → {weights[0]}"
    if node.op_type in ("Gemm", "MatMul") and len(weights) == 2:
        return " → ".join(map(str, reversed(weights) if node.attributes.get_int("transB", 0) else weights))
    if node.op_type in ("Affine", "ScalingLayer", "ElementwiseAffineLayer") and len(node.inputs) == 3:
        scale, bias = (np.unique(np.asarray(constant_of(operand(node, index)), float)) for index in (1, 2))
        if scale.size == bias.size == 1 and np.isfinite([scale, bias]).all():
            return f"{scale[0]:.4g} x {'−' if bias[0] < 0 else '+'} {abs(bias[0]):.4g}"
    if matlab_class := node.attributes.get_string("matlab_class"):
        return matlab_class.rpartition(".")[2]
    return "×".join(map(str, np.ravel(attributes_of(node).get("kernel_shape", ()))))


def _attribute_text(attribute: ir.Attr) -> str:
    value = attribute.value
    if isinstance(value, ir.Graph):
        return f"a graph of {len(value)} layers"
    if attribute.type == ir.AttributeType.TENSOR:
        return f"a tensor of {shape_text(value.shape.numpy())}"
    items = value if isinstance(value, list | tuple) else [value]
    text = ", ".join(f"{item:.6g}" if isinstance(item, float) else str(item)[:80] for item in items[:16])
    return text + (", …" if len(items) > 16 else "")
