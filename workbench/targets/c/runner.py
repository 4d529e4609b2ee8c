"""A built `c` engine."""

import math
from pathlib import Path

import numpy as np

from workbench.network.tensors import Arrays
from workbench.targets.backend import MemoryPlan, Runner
from workbench.targets.host import cpu_name
from workbench.targets.spec import EngineLayer
from workbench_resources.c.engine import Engine

# What Python and the system's loader keep for each engine, as measured on Linux. It matters only to the smallest.
_LOADER_BYTES = 15_000


class CRunner(Runner):
    engine: Engine
    why_steps_take_longer = "Reading the clock between two steps keeps the processor from overlapping them."
    why_steps_take_less = "Each step's time leaves out its slowest runs, and every run of the whole holds some."

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        super().__init__(Engine, folder, threads)
        self.device_name = cpu_name()

    def memory(self) -> MemoryPlan:
        """The library counts with the weights, which it holds where they are small."""
        description = self.engine.description
        library = (self.loader.folder / f"{description['name']}.so").stat().st_size
        ports = (*description["inputs"], *description["outputs"])
        port_bytes = sum(math.prod(port["shape"]) * np.dtype(port["dtype"]).itemsize for port in ports)
        weights, tensors = description["weight_file_bytes"] + library, description["arena_bytes"] + port_bytes
        return MemoryPlan(weights, tensors, _LOADER_BYTES)

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        return tuple(EngineLayer(**step) for step in self.engine.layer_times(inputs, runs))
