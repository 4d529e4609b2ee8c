"""The time of each of ONNX Runtime's steps, with the layers whose work it does."""

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx_ir as ir
import onnxruntime as ort

from workbench.network.graph import computed_operands, name_of, source_layers
from workbench.network.reference.evaluator import cpu_session
from workbench.targets.spec import EngineLayer
from workbench_resources.ort_cpu.engine import Engine

INT8_KERNELS = {"QLinearConv", "QLinearMatMul", "QGemm", "MatMulInteger", "MatMulIntegerToFloat", "ConvInteger"}
_CONVERSIONS = {"QuantizeLinear", "DequantizeLinear", "ReorderInput", "ReorderOutput", "Transpose"}
_WITH_GRAPHS = {"If", "Loop", "Scan"}
_FUSED_ACTIVATIONS = {"Relu", "Clip", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh"}


def timed_steps(
    path: Path, engine: Engine, drive: Callable[[ort.InferenceSession], None]
) -> list[tuple[EngineLayer, list[float]]]:
    """Each step, with its milliseconds in each of the runs that `drive` makes. One that only converts has no layers."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ort.SessionOptions()
        options.intra_op_num_threads = engine.session.get_session_options().intra_op_num_threads
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(scratch) / "profile")
        session = cpu_session(path, options, engine.switched_on, engine.disabled_optimizers)
        drive(session)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    sizes = {}
    for event in _outermost(events):
        step = event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]
        times[step].append(event["dur"] / 1000)
        sizes[step] = sum(int(event["args"].get(size, 0)) for size in ("activation_size", "output_size"))
    graph = ir.load(path).graph
    nodes = {name_of(node): node for node in graph}
    makers = {name_of(value): node for node in graph for value in node.outputs}
    layers = {(name, op): _layers_of(name, op, nodes, makers) for name, op in times}
    _add_fused_sums(layers, graph)
    steps = (
        EngineLayer(
            name=name,
            layers=layers[name, op],
            precision="int8" if op in INT8_KERNELS or op.startswith(("QLinear", "NhwcMax")) else "fp32",
            tensor_bytes=sizes[name, op],
        )
        for name, op in times
    )
    return list(zip(steps, times.values(), strict=True))


def _outermost(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The steps of the main graph. The time of a branch or a loop holds that of the steps in it, which end first."""
    steps: list[dict[str, Any]] = []
    for event in events:
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            while event["args"]["op_name"] in _WITH_GRAPHS and steps and steps[-1]["ts"] >= event["ts"]:
                steps.pop()
            steps.append(event)
    return steps


def _add_fused_sums(layers: dict[tuple[str, str], tuple[str, ...]], graph: ir.Graph) -> None:
    """A sum or an activation with no step of its own is in the weighted step that gives the last of its operands."""
    steps = list(layers)
    places = {layer: place for place, step in enumerate(steps) for layer in layers[step]}
    for node in graph:
        if node.op_type in {"Add", "Sum", *_FUSED_ACTIVATIONS} and places.keys().isdisjoint(source_layers(node)):
            producers = filter(None, (value.producer() for value in computed_operands(node)))
            place = max((places.get(layer, -1) for each in producers for layer in source_layers(each)), default=-1)
            if place >= 0 and re.search("Conv|Gemm", steps[place][1]):
                layers[steps[place]] += source_layers(node)
                places |= dict.fromkeys(source_layers(node), place)


def _layers_of(step: str, op: str, nodes: dict[str, ir.Node], makers: dict[str, ir.Node]) -> tuple[str, ...]:
    """The runtime names a step that it has rewritten after the old node, or after the tensor that it gives."""
    if op in _CONVERSIONS:
        return source_layers(nodes[step]) if op == "Transpose" and step in nodes else ()
    step = step if step in nodes else step.removeprefix("fused ")
    known = (makers, nodes) if step.endswith("_nchwc") else (nodes, makers)
    ends = [len(step), *(found.start() for found in reversed(list(re.finditer("[_/ ]", step))))]
    node = next((names[step[:end]] for end in ends for names in known if step[:end] in names), None)
    if node is None:
        return ()
    before = computed_operands(node)[0].producer() if node.op_type in _FUSED_ACTIVATIONS and "Conv" in op else None
    return (*(source_layers(before) if before else ()), *source_layers(node))
