"""The instruction sets that the kernels are written for, and which of them this machine has."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal

# A line of the cache, and the widest vector.
ALIGNMENT = 64
# Handing a step to other threads takes about as long as this many multiplications.
LEAST_PARALLEL_PRODUCTS = 2**19
_AVX2 = frozenset({"avx2", "fma"})
_AVX512 = _AVX2 | {"avx512f", "avx512dq", "avx512bw", "avx512vl"}


@dataclass(frozen=True)
class Instructions:
    name: str
    title: str
    header: str
    lanes: int
    # The vectors of filters that a tile of the matrix product can have, the most efficient first.
    vectors: tuple[int, ...]
    family: Literal["", "x86_64", "aarch64", "cortex-m"] = ""
    # As Linux names them, without underscores.
    features: frozenset[str] = frozenset()
    # Whether it has a dot product of four bytes.
    has_dot: bool = False
    # Of each tensor in the arena.
    alignment: int = ALIGNMENT

    @property
    def runs_here(self) -> bool:
        return self.family in ("", host_family()) and self.features <= _host_features()

    def panel_vectors(self, filters: int) -> int:
        """A wide panel loads less for each multiplication, and wastes more where the last one is not full."""

        def cost(vectors: int) -> float:
            slowness = 1.5 if vectors == 1 else 1 + 0.03 * self.vectors.index(vectors)
            return -(-filters // (vectors * self.lanes)) * vectors * slowness

        return min(self.vectors, key=cost)


@dataclass(frozen=True)
class Cpu:
    """What code is generated for."""

    instructions: Instructions
    threads: int = 1

    @property
    def lanes(self) -> int:
        return self.instructions.lanes

    def parts(self, work: int, least: int) -> int:
        """How many threads share `work`, if each should have at least `least` of it."""
        return max(1, min(self.threads, work // least))


# Within a family, the later is the better.
INSTRUCTIONS = {
    entry.name: entry
    for entry in (
        Instructions("portable", "any CPU", "portable.h", 4, (2, 1)),
        Instructions("avx2", "AVX2 with FMA", "avx2.h", 8, (2, 3, 1), "x86_64", _AVX2),
        Instructions("avx2-vnni", "AVX2 with AVX-VNNI", "avx2.h", 8, (2, 3, 1), "x86_64", _AVX2 | {"avxvnni"}, True),
        Instructions("avx512", "AVX-512", "avx512.h", 16, (4, 3, 2, 1), "x86_64", _AVX512),
        Instructions(
            "avx512-vnni", "AVX-512 with VNNI", "avx512.h", 16, (4, 3, 2, 1), "x86_64", _AVX512 | {"avx512vnni"}, True
        ),
        Instructions("neon", "NEON", "neon.h", 4, (4, 3, 2, 1), "aarch64"),
        Instructions(
            "neon-dot", "NEON with dot products", "neon.h", 4, (4, 3, 2, 1), "aarch64", frozenset({"asimddp"}), True
        ),
    )
}


def instructions_named(name: str) -> Instructions:
    return [entry for entry in INSTRUCTIONS.values() if entry.runs_here][-1] if name == "auto" else INSTRUCTIONS[name]


def host_family() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


@cache
def _host_features() -> frozenset[str]:
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        listed = next((line for line in lines if line.startswith(("flags", "Features"))), "")
        return frozenset(listed.replace("_", "").split())
    # On other systems NumPy has asked the CPU, though it does not promise to keep the answer here.
    with suppress(ImportError, AttributeError):
        found = resolve_name("numpy._core._multiarray_umath:__cpu_features__")
        return frozenset(name.lower().replace("fma3", "fma") for name, present in found.items() if present)
    return frozenset()
