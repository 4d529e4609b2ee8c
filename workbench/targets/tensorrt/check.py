"""Finding the layers that TensorRT refuses: by rule, and by asking it where it is installed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import onnx_ir as ir

from workbench.network.findings import Finding
from workbench.network.graph import name_of, source_layers, static_shape
from workbench.network.isolate import isolate
from workbench.network.opsets import schema_of
from workbench.network.serialization import fits_one_message, serialize
from workbench.targets.tensorrt.rules import known_blockers
from workbench_resources.tensorrt.build import Refused, Watcher, build_plan, parse
from workbench_resources.tensorrt.library import Library, load_library
from workbench_resources.tensorrt.settings import RTX, Settings

# Most networks hold nothing else, and skip the time that it takes to ask. The build still has the last word.
_COMMON = {
    *("Conv", "Gemm", "MatMul", "Add", "Sub", "Mul", "Div", "Neg", "Abs", "Exp", "Log", "Sqrt", "Pow", "Erf"),
    *("Relu", "LeakyRelu", "Elu", "Tanh", "Sigmoid", "Softplus", "HardSigmoid", "HardSwish", "Softmax", "Clip"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "ReduceMean", "BatchNormalization", "LayerNormalization"),
    *("Reshape", "Flatten", "Transpose", "Concat", "Slice", "Split", "Squeeze", "Unsqueeze", "Identity", "Cast"),
    *("Gather", "Min", "Max"),
}


def refused_layers(model: ir.Model, module: str) -> list[Finding]:
    settings = Settings(module, optimization_level=0, compute_capabilities=["8.6"])
    known = list(known_blockers(model, settings.title, is_rtx=module == RTX))
    blocked, nodes = {finding.layer for finding in known}, list(model.graph.all_nodes())
    standard = [node for node in nodes if schema_of(node, model)]
    doubtful = [node for node in standard if node.op_type not in _COMMON and source_layers(node)[0] not in blocked]
    faults: dict[str, str] = {}
    with suppress(RuntimeError):  # It is not installed, or needs a GPU to start.
        if doubtful:
            library = load_library(module)
            faults |= _faults_alone(library, settings, model, doubtful)
            if not (known or faults) and len(standard) == len(nodes):
                faults |= _faults_of_whole(library, model)
    return known + as_findings(faults, model, settings.title)


def as_findings(faults: Mapping[str, str], model: ir.Model, title: str) -> list[Finding]:
    """TensorRT's reasons, moved from the nodes that it was given to the layers that the user knows."""
    places = {name_of(value): (name_of(value), "Input") for value in model.graph.inputs}
    places |= {name_of(node): (source_layers(node)[0], node.op_type) for node in model.graph.all_nodes()}
    findings: dict[str, Finding] = {}
    for name, reason in faults.items():
        layer, op = places.get(name, (model.graph.name or "network", "Network"))
        said = (
            f"{title} has no {op}." if "Plugin not found" in reason else f"{title} refuses it: {reason.rstrip('.!')}."
        )
        findings.setdefault(layer, Finding(layer=layer, op=op, reason=said))
    return list(findings.values())


def _faults_of_whole(library: Library, model: ir.Model) -> dict[str, str]:
    try:
        if fits_one_message(model):
            parse(library, serialize(model))
    except Refused as error:
        return error.faults
    return {}


def _faults_alone(
    library: Library, settings: Settings, model: ir.Model, nodes: list[ir.Node]
) -> Iterator[tuple[str, str]]:
    """The parser stops at its first fault. TensorRT-RTX also parses what it cannot build, and builds in moments."""
    reasons: dict[str, str] = {}
    for node in nodes:
        alone = isolate(model, node)
        # An integer can be a size, which the parser works out in the network and cannot for a layer alone.
        if alone is None or not alone.graph.inputs or not all(map(_holds_data, alone.graph.inputs)):
            continue
        kind = repr((node.op_type, list(node.attributes.values()), [v and (v.dtype, v.shape) for v in node.inputs]))
        if kind not in reasons:
            try:
                if settings.module == RTX:
                    build_plan(library, serialize(alone), settings, Watcher())
                else:
                    parse(library, serialize(alone))
                reasons[kind] = ""
            except Refused as error:
                reasons[kind] = next(iter(error.faults.values()))
        if reasons[kind]:
            yield name_of(node), reasons[kind]


def _holds_data(value: ir.Value) -> bool:
    return value.dtype is not None and value.dtype.is_floating_point() and len(static_shape(value) or ()) > 1
