"""What the `c` target declares."""

from typing import Annotated, Literal

from pydantic import Field

from workbench.base.records import Record
from workbench.precision.settings import QuantizationScheme
from workbench.targets.c_name import C_NAME, TAKEN_NAMES, free_identifier
from workbench.targets.spec import Target


class COptions(Record):
    instructions: Literal["auto", "portable", "avx2", "avx2-vnni", "avx512", "avx512-vnni", "neon", "neon-dot"] = Field(
        default="auto",
        title="Instructions",
        description="The vector instructions to generate for. With auto they are the best that this machine has. "
        "portable is plain C99, for any CPU and compiler.",
    )
    threads: int = Field(
        default=1, ge=1, le=256, title="Threads", description="How many threads can share the large layers of one run."
    )
    autotune: bool = Field(
        default=True,
        title="Autotune",
        description="Time the candidate kernels of each large layer on this machine and keep the fastest. "
        "When off, an estimate chooses, and the same network always gives the same source.",
    )
    winograd: bool = Field(
        default=True,
        title="Winograd",
        description="Allow Winograd's method for 3×3 convolutions. It is two to three times as fast, "
        "and their weights take up to four times the room, or eight in int8.",
    )
    weights: Literal["auto", "embedded", "file"] = Field(
        default="auto",
        title="Weights",
        description="Whether the weights are compiled in, or in a file that the program loads. "
        "With auto they are compiled in up to 2 MB.",
    )
    max_count: int = Field(
        default=0,
        ge=0,
        le=2**24,
        title="Largest count",
        description="The most results that a NonMaxSuppression, a NonZero or a loop can give. A run that finds more "
        "fails. With 0 there is room for as many as there can be, and a smaller number saves memory and time.",
    )
    c_name: Annotated[str, free_identifier(TAKEN_NAMES.split(), ("wb_",))] = C_NAME


TARGET = Target(
    name="c",
    title="C",
    summary="Generated C99 with no dependencies, for any CPU.",
    precisions=("fp32", "int8", "fp64"),
    options=COptions,
    backend="workbench.targets.c.backend:CBackend",
    generates_code=True,
    scheme=QuantizationScheme(gives_floats=True, sums_pairs_in_16_bits=True),
    lacks={"fp16": "Its kernels compute in fp32, so fp16 would be no faster.", "bf16": "Its kernels compute in fp32."},
)
