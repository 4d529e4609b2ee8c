"""Writing a program as an engine's folder: the GLSL, the plan with its SPIR-V, the weights and their description."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.base.errors import WorkbenchError
from workbench.compiler.ir.program import Port, Program
from workbench.compiler.passes.plan_memory import plan_arena
from workbench.compiler.render.source_map import Spans
from workbench.compiler.render.templates import Templates
from workbench.compiler.weights import plan_weights, write_weights
from workbench.compiler.work import work_of
from workbench.jobs.reporter import Reporter
from workbench.targets.vulkan.dispatch import Dispatch
from workbench.targets.vulkan.gpu import Gpu
from workbench.targets.vulkan.plan import ALIGNMENT, make_plan
from workbench.targets.vulkan.shader_source import VERSION, shader_text
from workbench.targets.vulkan.steps import dispatch_loops
from workbench.targets.vulkan.toolchain import compile_shaders
from workbench_resources import RESOURCES
from workbench_resources.vulkan.engine import DESCRIPTION_FILE, PLAN_FILE, WEIGHTS_FILE

TEMPLATES = Templates(RESOURCES / "vulkan" / "templates")


@dataclass(frozen=True)
class Shader:
    text: str
    # The steps that run it, by their numbers from 1.
    steps: dict[int, Dispatch]

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(layer for step in self.steps.values() for layer in step.layers))


def generate(program: Program, folder: Path, name: str, gpu: Gpu, reporter: Reporter) -> dict[str, Any]:
    """The program's kernels have been chosen. Afterwards it holds only steps. Gives the contents of engine.json."""
    steps = dispatch_loops(program, gpu)
    texts, shaders = [shader_text(step) for step in steps], dict[str, Shader]()
    for number, (step, text) in enumerate(zip(steps, texts, strict=True), 1):
        shaders.setdefault(text, Shader(text, {})).steps[number] = step
    codes = {}
    for text, made in compile_shaders(shaders, reporter).items():
        if isinstance(made, str):
            layers = ", ".join(shaders[text].layers)
            raise WorkbenchError(f"glslang failed on the shader of {layers}:\n{made}", "Install a newer glslang.")
        codes[text] = made
    arena, weights = plan_arena(program, ALIGNMENT), plan_weights(program, ALIGNMENT, ())
    write_weights(weights, folder / WEIGHTS_FILE)
    content = (folder / WEIGHTS_FILE).read_bytes()
    plan = make_plan(program, steps, [codes[text] for text in texts], arena, weights, content, gpu)
    (folder / PLAN_FILE).write_bytes(plan.content)
    source = TEMPLATES.text(
        "network.comp", name=name, version=VERSION, shaders=shaders.values(), spans=(spans := Spans())
    )
    spans.write(source, folder / f"{name}.comp")
    description = {
        "name": name,
        "generated_for": gpu.name,
        "needs": plan.needs,
        "arena_bytes": arena.size_bytes,
        "weight_bytes": weights.size_bytes,
        "pipelines": len(set(plan.pipelines)),
        "barriers": sum(plan.waits),
        "inputs": list(map(_described, program.inputs)),
        "outputs": list(map(_described, program.outputs)),
        "steps": [
            {"name": step.kernel, "layers": step.layers, "precision": step.precision}
            | {"tensor_cores": "coopMatMulAdd" in text and gpu.kind != "software"}
            | work_of([step], step.flops)
            for step, text in zip(steps, texts, strict=True)
        ],
    }
    description |= {"state": program.state.described(arena.offsets)} if program.state else {}
    (folder / DESCRIPTION_FILE).write_text(json.dumps(description, indent=1) + "\n", encoding="utf-8")
    return description


def _described(port: Port) -> dict[str, object]:
    return {"name": port.name, "dtype": port.buffer.dtype.name, "shape": port.shape}
