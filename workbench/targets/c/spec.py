"""What the `c` target declares."""

from collections.abc import Mapping
from dataclasses import replace
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from workbench.base.records import Record
from workbench.precision.settings import QuantizationScheme
from workbench.targets.c_name import C_NAME, TAKEN_NAMES, free_identifier
from workbench.targets.spec import Target

MICROCONTROLLERS = ("cortex-m4", "cortex-m55")


class COptions(Record):
    instructions: Literal[
        "auto", "portable", "avx2", "avx2-vnni", "avx512", "avx512-vnni", "neon", "neon-dot", "cortex-m4", "cortex-m55"
    ] = Field(
        default="auto",
        title="Instructions",
        description="The vector instructions to generate for. With auto they are the best that this machine has. "
        "portable is plain C99, for any CPU and compiler. cortex-m4 and cortex-m55 are microcontrollers, which QEMU "
        "emulates here.",
    )
    int8_io: bool = Field(
        default=False,
        exclude_if=not_,
        title="int8 inputs and outputs",
        description="For a microcontroller in int8: the C function takes and gives int8, and so needs no floats. "
        "The workbench and the bundle's Python still take and give floats, and convert them.",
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

    @property
    def is_for_microcontroller(self) -> bool:
        return self.instructions in MICROCONTROLLERS

    @model_validator(mode="after")
    def _suits_the_processor(self) -> Self:
        if not self.is_for_microcontroller:
            if self.int8_io:
                raise ValueError(
                    f"int8_io is for a microcontroller, so set instructions to {' or '.join(MICROCONTROLLERS)}"
                )
        elif self.threads > 1 or self.weights == "file":
            raise ValueError("a microcontroller has one thread and weights in flash, so leave out threads and weights")
        elif self.c_name in ("board", "serve", "arm_mve", "example_case"):
            raise ValueError(f"a file of a microcontroller's bundle is named {self.c_name}, so choose another c_name")
        return self


def _adapted(target: Target, options: Mapping[str, object]) -> Target:
    if options.get("instructions") not in MICROCONTROLLERS:
        return target
    scheme = QuantizationScheme(gives_floats=True, is_integer_only=True, quantizes_ports=bool(options.get("int8_io")))
    return replace(target, scheme=scheme, is_emulated=True, takes_sizes="fixed")


def _applies(option: str, options: Mapping[str, object]) -> bool:
    others = ("threads", "autotune", "winograd", "weights")
    return option not in (others if options.get("instructions") in MICROCONTROLLERS else ("int8_io",))


TARGET = Target(
    name="c",
    title="C",
    summary="Generated C99 with no dependencies, for any CPU.",
    precisions=("fp32", "int8", "fp64"),
    options=COptions,
    backend="workbench.targets.c.backend:CBackend",
    generates_code=True,
    adapted=_adapted,
    applies=_applies,
    scheme=QuantizationScheme(gives_floats=True, sums_pairs_in_16_bits=True),
    lacks={"fp16": "Its kernels compute in fp32, so fp16 would be no faster.", "bf16": "Its kernels compute in fp32."},
)
