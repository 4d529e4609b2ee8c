"""The targets, by name."""

from workbench.base.errors import unknown_name
from workbench.targets.c.spec import TARGET as C
from workbench.targets.cudnn.spec import TARGET as CUDNN
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.ort_cpu.spec import TARGET as ORT_CPU
from workbench.targets.ort_cuda.spec import TARGET as ORT_CUDA
from workbench.targets.spec import Target
from workbench.targets.tensorrt.spec import RTX_TARGET as TENSORRT_RTX
from workbench.targets.tensorrt.spec import TARGET as TENSORRT
from workbench.targets.vulkan.spec import TARGET as VULKAN

TARGETS = {target.name: target for target in (ORT_CPU, ORT_CUDA, TENSORRT, TENSORRT_RTX, CUDNN, VULKAN, C)}


def target_named(name: str) -> Target:
    if name not in TARGETS:
        raise unknown_name("target", name, TARGETS)
    return TARGETS[name]


def target_of(spec: EngineSpec) -> Target:
    """An engine's target, as its options make it."""
    target = target_named(spec.target)
    return target.adapted(target, spec.options)
