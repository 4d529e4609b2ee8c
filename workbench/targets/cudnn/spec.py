"""What the `cudnn` target declares."""

import re

from pydantic import Field, field_validator

from workbench.base.records import Record
from workbench.jobs.devices import CUDA_KIND
from workbench.precision.settings import QuantizationScheme
from workbench.targets.spec import Target

OLDEST_CAPABILITY = (7, 5)
_MOST_BATCH_SIZES = 16
_TAKEN_NAMES = {
    "c",
    "m",
    "dl",
    "rt",
    "z",
    "pthread",
    "predict",
    "self_test",
    "session",
    "test",
    "all",
    "math",
    "time",
    "string",
    "stdio",
}


def parse_capability(text: str) -> tuple[int, int]:
    major, minor = text.split(".")
    return int(major), int(minor)


class CudnnOptions(Record):
    autotune: bool = Field(
        default=True,
        title="Autotune",
        description="Time the candidate kernels of each layer on the GPU and keep the fastest. "
        "When off, each layer takes the first kernel that suits it.",
    )
    compute_capability: str = Field(
        default="auto",
        title="Compute capability",
        description="The GPU generation to compile for, such as 8.6. "
        "With auto it is the chosen device's, or 7.5 (8.0 for tf32 and bf16, 8.9 for fp8) on a machine with no GPU.",
    )
    batches: str = Field(
        default="",
        title="More batch sizes",
        description="Further batch sizes for the same engine, such as 1,8,32. They share its weights and its memory, "
        "and each is tuned for itself.",
    )
    c_name: str = Field(
        default="network",
        title="C name",
        description="Names the generated files and starts each C function's name, so that one program can "
        "hold several networks. Lower-case letters, digits and underscores.",
    )

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return tuple(int(size) for size in self.batches.split(",") if size)

    @field_validator("batches")
    @classmethod
    def _list_of_sizes(cls, text: str) -> str:
        sizes = [size.strip() for size in text.split(",")] if text.strip() else []
        if not all(re.fullmatch(r"[1-9][0-9]{0,8}", size) for size in sizes) or len(sizes) > _MOST_BATCH_SIZES:
            raise ValueError(
                f"it must be up to {_MOST_BATCH_SIZES} numbers above 0 with commas between, such as 1,8,32"
            )
        return ",".join(sorted(set(sizes), key=int))

    @field_validator("c_name")
    @classmethod
    def _free_identifier(cls, text: str) -> str:
        if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", text) or len(text) > 40:
            raise ValueError("it must be a C identifier of up to 40 characters, such as lane_keeper")
        if text in _TAKEN_NAMES or text.startswith(("cuda", "cudnn", "cublas")):
            raise ValueError("a library or a header that the engine uses has that name")
        return text

    @field_validator("compute_capability")
    @classmethod
    def _known_capability(cls, text: str) -> str:
        if text != "auto":
            if not re.fullmatch(r"[1-9][0-9]?\.[0-9]", text):
                raise ValueError("it must be auto, or a version such as 8.6")
            if parse_capability(text) < OLDEST_CAPABILITY:
                raise ValueError("the generated code needs 7.5 or later")
        return text


TARGET = Target(
    name="cudnn",
    title="cuDNN",
    summary="Generated CUDA source with a C header, tuned for an NVIDIA GPU.",
    precisions=("fp32", "tf32", "fp16", "bf16", "int8", "fp8", "fp64"),
    options=CudnnOptions,
    backend="workbench.targets.cudnn.backend:CudnnBackend",
    generates_code=True,
    device_kind=CUDA_KIND,
    range_options=("batches",),
    scheme=QuantizationScheme(activations="uint8", gives_floats=True, rest="fp16"),
)
