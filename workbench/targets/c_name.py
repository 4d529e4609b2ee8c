"""The option `c_name`, which every target that generates code has."""

import re
from collections.abc import Collection
from typing import Any

from pydantic import AfterValidator, Field

# The headers that generated C includes, the libraries that it is linked with, and the bundle's own names.
TAKEN_NAMES = """all arm_neon c clean cpuid example features float help host immintrin install kernels limits m math
predict pthread sched self_test session stdarg stddef stdint stdio stdlib string strings test time wb windows"""

C_NAME: Any = Field(
    default="network",
    title="C name",
    description="Names the generated files and starts each C function's name, so that one program can "
    "hold several networks. Lower-case letters, digits and underscores.",
)


def free_identifier(names: Collection[str], prefixes: tuple[str, ...]) -> AfterValidator:
    """Takes a C identifier that is none of `names`, and starts with none of `prefixes`."""

    def check(text: str) -> str:
        if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", text) or len(text) > 40:
            raise ValueError("it must be a C identifier of up to 40 characters, such as lane_keeper")
        if text in names or text.startswith(prefixes):
            raise ValueError("a header, a library or a program of the bundle has that name")
        return text

    return AfterValidator(check)
