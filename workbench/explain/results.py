"""The roofline of an engine, and what is said of it. A multiplication and its addition are two operations."""

from typing import Literal

from workbench.base.records import Record

Limit = Literal["arithmetic", "memory", "launches"]
TensorCores = Literal["yes", "likely", "no"]
Topic = Literal["limits", "tensor cores", "precision", "memory", "profile"]


class Roofs(Record):
    """A device's peak rates, which are the ceilings of its roofline."""

    device: str
    origin: Literal["measured", "published", "derived"]
    operations_per_s: dict[str, float]  # In matrix products, by precision.
    bytes_per_s: float
    launch_ms: float  # What the smallest step takes.
    # The rest is of a CPU, whose `bytes_per_s` depends on how much of an engine its caches hold.
    threads: int | None = None
    bytes_per_s_by_size: dict[int, float] = {}
    was_busy: bool = False


class StepCost(Record):
    """One step of an engine. Its bytes are its weights, and the tensors that enter and leave it."""

    name: str
    layers: tuple[str, ...]
    precision: str
    operations: int
    bytes: int
    ms: float
    multiplies: bool = False  # Whether it holds a convolution or a matrix product.
    converts: bool = False  # Whether it only changes a tensor's type or layout.
    # These two are None where the roofs, or the step's work, are unknown.
    limit: Limit | None = None
    floor_ms: float | None = None  # The least time that the roofs allow.
    tensor_cores: TensorCores | None = None  # None on a CPU.

    @property
    def title(self) -> str:
        if not self.layers:
            return self.name
        return f"the conversion at {self.layers[0]}" if self.converts else self.layers[0]

    @property
    def intensity(self) -> float:
        """Operations for each byte."""
        return self.operations / self.bytes if self.bytes else 0.0

    @property
    def operations_per_s(self) -> float:
        return 1000 * self.operations / self.ms if self.ms else 0.0


class Roofline(Record):
    device: str
    roofs: Roofs | None  # None for a device of another machine that the table of GPUs does not have.
    steps: tuple[StepCost, ...]
    # What timing a step apart has added to it. The steps' times here are without that.
    overhead_ms: float = 0


class Reason(Record):
    """A sentence or two, with the layers that they are about."""

    topic: Topic
    text: str
    layers: tuple[str, ...] = ()


class Explanation(Record):
    engine: str
    roofline: Roofline | None  # None until the engine has been explained once.
    reasons: tuple[Reason, ...]
