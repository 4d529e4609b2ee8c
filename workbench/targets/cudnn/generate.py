"""Writing a network's programs, one for each batch size, as a folder of source: header, CUDA, weights and runtime."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import workbench_resources
from workbench.compiler.ir.dimensions import shape_at
from workbench.compiler.ir.expressions import DType
from workbench.compiler.ir.program import Operation, Program
from workbench.compiler.passes.plan_memory import Placement
from workbench.compiler.render.dialect import literal
from workbench.compiler.render.source_map import Spans
from workbench.compiler.render.templates import Templates
from workbench.compiler.weights import MAGIC, plan_weights, write_weights
from workbench.network.shapes.extents import is_open, largest_shape
from workbench.precision.formats import FLOAT_OF_NUMPY_TYPE
from workbench.targets.cudnn.branches import edges_of
from workbench.targets.cudnn.epilogue_source import Activations
from workbench.targets.cudnn.families import RUNTIME, families_for, runtime_sources, write_runtime
from workbench.targets.cudnn.kernel_source import calls_of
from workbench.targets.cudnn.launches import Launch, plan_launches
from workbench.targets.cudnn.layout import ALIGNMENT, shared_arena
from workbench.targets.cudnn.ranges import ranges_of
from workbench.targets.cudnn.spec import CudnnOptions
from workbench.targets.cudnn.toolchain import Capability
from workbench_resources.cudnn.engine import DESCRIPTION_FILE, WEIGHTS_FILE, Batch, Description, Port

RESOURCES = workbench_resources.RESOURCES / "cudnn"
TEMPLATES = Templates(RESOURCES / "templates", literal=literal, kind=lambda step: type(step).__name__)


@dataclass(frozen=True)
class Generated:
    description: Description
    # By batch size.
    steps: Mapping[int, list[Launch | Operation]]
    arena: Placement
    weights: Placement


def type_name(dtype: DType) -> str:
    return FLOAT_OF_NUMPY_TYPE.get(dtype.name, dtype.name)


def arithmetic_of(operation: Operation, tf32: bool) -> str:
    """That of a step which the runtime's kernels compete for. With `tf32`, float32 operands may be rounded to it."""
    name = "fp8" if getattr(operation, "is_fp8", False) else type_name(operation.reads[0].dtype)
    return {"uint8": "int8", "fp32": "tf32" if tf32 else "fp32"}.get(name, name)


def generate(
    programs: Mapping[int, Program],
    folder: Path,
    options: CudnnOptions,
    capability: Capability,
    cuda_major: int,
    tf32: bool,
) -> Generated:
    """An engine starts at the first of the batch sizes."""
    name = options.c_name
    steps = {size: plan_launches(program, has_clusters=capability >= (9, 0)) for size, program in programs.items()}
    first, *others = programs.values()
    arena, weights = shared_arena([first, *others], [*steps.values()]), plan_weights(first, ALIGNMENT, others)
    offsets = arena.offsets | weights.offsets
    operations = [operation for program in programs.values() for operation in program.operations]
    families, activations = families_for(operations, capability), Activations(operations)
    kept = first.state.described(arena.offsets) if first.state else None
    if ranges := ranges_of(first, offsets):
        # Its plans each hold a copy of their weights, and there is a plan for each size.
        families = [family for family in families if family != "kQuantizedAsFp16"]
    values = {
        "ranges": ranges,
        "kept": kept,
        "name": name,
        "programs": programs,
        "steps": steps,
        "families": families,
        "activations": activations,
        "arena": arena,
        "weights": weights,
        "weights_header": MAGIC.decode() + write_weights(weights, folder / WEIGHTS_FILE),
        "offsets": offsets,
        "calls_of": lambda steps: calls_of(steps, offsets),
        "edges": {size: edges_of(program, steps[size], offsets) for size, program in programs.items()},
        "arithmetic": lambda step: arithmetic_of(step, tf32),
        "type_name": type_name,
        "is_open": is_open,
        "largest_shape": largest_shape,
    }
    TEMPLATES.write("network.h", folder / f"{name}.h", **values)
    text = TEMPLATES.text("network.cu", spans=(spans := Spans()), **values)
    write_runtime(folder, families, activations.header())
    spans.write(text, folder / f"{name}.cu", [f"{RUNTIME.name}/{file}" for file in runtime_sources(folder)])
    batches = tuple(_described(size, program) for size, program in programs.items())
    description = Description(name, "{}.{}".format(*capability), cuda_major, options.autotune, batches, kept)
    if ranges and first.sizes:
        usual = [shape_at(port.shape, first.sizes.usual) for port in first.inputs]
        description = replace(description, size_rule=ranges.source.rule, usual_shapes=usual)
    stored = {key: value for key, value in asdict(description).items() if value is not None}
    (folder / DESCRIPTION_FILE).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
    return Generated(description, steps, arena, weights)


def _described(size: int, program: Program) -> Batch:
    inputs, outputs = (
        tuple(Port(port.name, port.buffer.dtype.name, shape_at(port.shape, None)) for port in ports)
        for ports in (program.inputs, program.outputs)
    )
    return Batch(size, inputs, outputs)
