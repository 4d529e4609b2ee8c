"""What the `tensorrt` and `tensorrt-rtx` targets declare."""

import re
from dataclasses import replace
from typing import Literal

from pydantic import Field, field_validator

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.jobs.devices import CUDA_KIND
from workbench.network.tensors import parse_shape
from workbench.precision.settings import QuantizationScheme
from workbench.targets.spec import Target
from workbench_resources.tensorrt.plan import PLAN_FILE

RTX_CAPABILITIES = ("7.5", "8.0", "8.6", "8.9", "12.0", "12.1")


def parse_shapes(text: str) -> dict[str, tuple[int, ...]]:
    """Read `image=1x3x128x128; mask=1x128`."""
    shapes = {}
    for part in filter(str.strip, text.split(";")):
        name, _, written = part.rpartition("=")
        try:
            shape = parse_shape(written)
        except InputError:
            shape = ()
        if not (name.strip() and shape and all(isinstance(size, int) for size in shape)):
            raise ValueError("it must be like image=1x3x128x128, with ; between inputs")
        shapes[name.strip()] = tuple(map(int, shape))
    return shapes


def parse_capabilities(text: str) -> list[str]:
    """Empty for auto."""
    return [] if text.strip() == "auto" else list(dict.fromkeys(re.split(r"\s*,\s*|\s+", text.strip())))


class PlanOptions(Record):
    """Those that both flavours have."""

    optimization_level: int = Field(
        default=3,
        ge=0,
        le=5,
        title="Optimization level",
        description="From 0 to 5. A higher level tries more kernels, and takes longer to build.",
    )
    workspace_mb: int = Field(
        default=0,
        ge=0,
        le=2**24,
        title="Workspace limit, MiB",
        description="The most scratch memory that a layer may use. 0 leaves it at the size of the GPU.",
    )
    max_batch: int = Field(
        default=0,
        ge=0,
        le=2**24,
        title="Largest batch",
        description="Lets the plan take any first axis from 1 to this, and tunes it for the engine's batch. "
        "With 0 it takes that batch alone.",
    )
    min_shapes: str = Field(
        default="",
        title="Smallest shapes",
        examples=["image=1x3x128x128"],
        description="For inputs with other open axes, such as image=1x3x128x128, with ; between inputs. "
        "The plan is tuned for, and measured at, the shapes that the project sets.",
    )
    max_shapes: str = Field(
        default="",
        title="Largest shapes",
        examples=["image=8x3x640x640"],
        description="For inputs with other open axes, such as image=8x3x640x640, with ; between inputs.",
    )
    cuda_graph: bool = Field(
        default=True, title="CUDA graph", description="Replay each run as one CUDA graph, where the plan allows it."
    )

    @field_validator("min_shapes", "max_shapes")
    @classmethod
    def _well_formed(cls, text: str) -> str:
        parse_shapes(text)
        return text

    @property
    def ranged_inputs(self) -> set[str]:
        return {*parse_shapes(self.min_shapes), *parse_shapes(self.max_shapes)}


class TensorRtOptions(PlanOptions):
    timing_cache: bool = Field(
        default=True,
        title="Timing cache",
        description="Reuse the kernel timings of earlier builds on this kind of GPU, which shortens a build.",
    )
    version_compatible: bool = Field(
        default=False,
        title="Version compatible",
        description="Lets later releases of the same major version load the plan, which then holds a runtime's code.",
    )
    hardware_compatibility: Literal["none", "same-capability", "ampere-plus"] = Field(
        default="none",
        title="Hardware compatibility",
        description="Lets other GPUs load the plan: those of the same compute capability, or all from 8.0 on. "
        "Either can cost speed.",
    )
    on_board: bool = Field(
        default=False,
        title="Build on the board",
        description="Build no plan here. The exported bundle builds, checks and times its own, "
        "so this machine needs neither TensorRT nor a GPU.",
    )


class TensorRtRtxOptions(PlanOptions):
    compute_capabilities: str = Field(
        default="auto",
        title="Compute capabilities",
        description=f"The GPU generations to build for, with commas between: any of {', '.join(RTX_CAPABILITIES)}. "
        "With auto it is 8.0 and all later ones, or 7.5 if the chosen device is of that.",
    )

    @field_validator("compute_capabilities")
    @classmethod
    def _known(cls, text: str) -> str:
        if unknown := [each for each in parse_capabilities(text) if each not in RTX_CAPABILITIES]:
            raise ValueError(f"it builds for no compute capability '{unknown[0]}'")
        return text


def _ranged_inputs(options: Record) -> set[str]:
    assert isinstance(options, PlanOptions)
    return options.ranged_inputs


TARGET = Target(
    name="tensorrt",
    title="TensorRT",
    summary="A plan tuned for one NVIDIA GPU by TensorRT 10 or 11.",
    precisions=("fp32", "tf32", "fp16", "bf16", "int8", "fp8"),
    options=TensorRtOptions,
    backend="workbench.targets.tensorrt.backend:TensorRtBackend",
    device_kind=CUDA_KIND,
    scheme=QuantizationScheme(activations="int8", gives_floats=True, rest="fp16"),
    triton_backend="tensorrt",
    lacks={"fp64": "TensorRT computes float64 layers in float32."},
    deferring_option="on_board",
    plan_file=PLAN_FILE,
    range_options=("max_batch", "min_shapes", "max_shapes"),
    open_inputs=_ranged_inputs,
)
RTX_TARGET = replace(
    TARGET,
    name="tensorrt-rtx",
    title="TensorRT-RTX",
    summary="One plan for GeForce and RTX GPUs of several generations. It builds with no GPU.",
    options=TensorRtRtxOptions,
    backend="workbench.targets.tensorrt.backend:TensorRtRtxBackend",
    triton_backend="python",
    deferring_option="",
)
