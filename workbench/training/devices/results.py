"""What the devices report: how memory divides, and how fast each precision is."""

from workbench.base.formatting import count, duration, scaled
from workbench.base.records import Record
from workbench.training.devices.precisions import TrainingPrecision

_CLEAR_GAIN = 1.05


class MemoryPlan(Record):
    """The memory that a training step takes on each device. Sizes are in bytes."""

    # The samples of one step, on all devices together. It is less than `wanted_batch_size` if memory is short.
    batch_size: int
    wanted_batch_size: int
    device_count: int = 1
    weights: int
    gradients: int
    optimizer: int
    # What the forward pass saves for the backward pass. Only this part grows with the batch.
    activations: int
    # What was free for training, on the device that had least.
    available: int

    @property
    def parts(self) -> dict[str, int]:
        return {
            "Weights": self.weights,
            "Gradients": self.gradients,
            "Optimizer": self.optimizer,
            "Saved activations": self.activations,
        }

    @property
    def total(self) -> int:
        return sum(self.parts.values())

    @property
    def sentence(self) -> str:
        each = " on each device" if self.device_count > 1 else ""
        text = f"A step of {count(self.batch_size, 'sample')} takes {scaled(self.total, 'B')}{each}"
        text += f", of {scaled(self.available, 'B')} free."
        if self.batch_size < self.wanted_batch_size:
            text += f" The batch was reduced from {self.wanted_batch_size} to fit."
        return text


class PrecisionTime(Record):
    """The time of a training step in one precision, or the reason why there is none."""

    precision: TrainingPrecision
    step_ms: float | None = None
    least_step_ms: float | None = None  # That of the step which other programs disturbed least.
    samples_per_second: float | None = None
    # Whether kernels that use tensor cores ran. None if the profiler could not say.
    tensor_cores: bool | None = None
    memory: MemoryPlan | None = None
    problem: str = ""


class PrecisionTimes(Record):
    device: str
    device_name: str
    batch_size: int
    rows: tuple[PrecisionTime, ...]

    @property
    def fastest(self) -> PrecisionTime | None:
        """fp32, unless another precision's usual step is clearly shorter than the shortest in fp32."""
        best = min((row for row in self.rows if row.step_ms), key=lambda row: row.step_ms or 0, default=None)
        baseline = next((row for row in self.rows if row.precision == "fp32" and row.least_step_ms), None)
        if best and baseline and (best.step_ms or 0) * _CLEAR_GAIN > (baseline.least_step_ms or 0):
            return baseline
        return best

    def speedup(self, row: PrecisionTime) -> float | None:
        """How many times as fast as fp32 it is."""
        baseline = next((each.step_ms for each in self.rows if each.precision == "fp32"), None)
        return baseline / row.step_ms if baseline and row.step_ms else None

    @property
    def sentence(self) -> str:
        if (best := self.fastest) is None:
            return f"No precision could be timed on {self.device_name}."
        text = f"{best.precision} is fastest on {self.device_name}, at {duration(best.step_ms or 0)} a step"
        if any(row.step_ms and row.step_ms < (best.step_ms or 0) for row in self.rows):
            text = f"No precision is clearly faster on {self.device_name} than fp32"
        if best.precision != "fp32" and (speedup := self.speedup(best)):
            text += f", which is {speedup:.1f} times as fast as fp32"
        if using := [row.precision for row in self.rows if row.tensor_cores]:
            return f"{text}. Tensor cores are used in {', '.join(using)}."
        is_known = all(row.tensor_cores is False for row in self.rows if row.step_ms)
        return f"{text}. No precision uses tensor cores there." if is_known else f"{text}."
