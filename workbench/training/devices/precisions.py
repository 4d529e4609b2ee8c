"""The table of precisions that a network can be trained in."""

from dataclasses import dataclass
from typing import Literal

from workbench.base.errors import InputError
from workbench.precision.formats import FORMATS, unknown_precision

TrainingPrecision = Literal["fp32", "tf32", "fp16", "bf16", "fp64"]


@dataclass(frozen=True, kw_only=True)
class PrecisionPolicy:
    """Types have the names that both NumPy and PyTorch give them."""

    name: TrainingPrecision
    # The type of the weights, their gradients, the optimizer's state and the loss.
    weight_type: str = "float32"
    # The type that autocast runs convolutions and matrix products in, if they do not run in that of the weights.
    autocast_type: str = ""
    # Whether fp32 products are rounded to TF32. Only NVIDIA's GPUs can do that.
    allows_tf32: bool = False
    # Whether the loss is multiplied by a large number, so that small gradients do not round to zero.
    scales_loss: bool = False
    # The first NVIDIA GPUs whose tensor cores multiply in it. None if none do, or if only certain models do.
    tensor_cores_from: tuple[int, int] | None = None
    tensor_cores_on: tuple[tuple[int, int], ...] = ()
    description: str

    @property
    def weight_bytes(self) -> int:
        return FORMATS["fp32" if self.autocast_type else self.name].bytes

    def has_tensor_cores(self, capability: tuple[int, int]) -> bool:
        """Whether a GPU of this compute capability has tensor cores for it."""
        is_new_enough = self.tensor_cores_from is not None and capability >= self.tensor_cores_from
        return is_new_enough or capability in self.tensor_cores_on


_ROWS = (
    PrecisionPolicy(name="fp32", description="True 32-bit arithmetic, on any device."),
    PrecisionPolicy(
        name="tf32",
        allows_tf32=True,
        tensor_cores_from=(8, 0),
        description="fp32 weights, with products rounded to 10 bits on tensor cores. Needs Ampere or later.",
    ),
    PrecisionPolicy(
        name="fp16",
        autocast_type="float16",
        scales_loss=True,
        tensor_cores_from=(7, 0),
        description="16-bit products and fp32 weights. The loss is scaled, so that small gradients survive.",
    ),
    PrecisionPolicy(
        name="bf16",
        autocast_type="bfloat16",
        tensor_cores_from=(8, 0),
        description="16-bit products with fp32's range, and fp32 weights. On a GPU it needs Ampere or later.",
    ),
    PrecisionPolicy(
        name="fp64",
        weight_type="float64",
        tensor_cores_on=((8, 0), (9, 0), (10, 0)),
        description="64-bit arithmetic, with weights that stay double. It is the slowest.",
    ),
)

POLICIES: dict[str, PrecisionPolicy] = {row.name: row for row in _ROWS}
TRAINING_PRECISIONS: tuple[TrainingPrecision, ...] = tuple(row.name for row in _ROWS)


def policy_of(precision: str) -> PrecisionPolicy:
    """The row for what a user typed."""
    if precision in POLICIES:
        return POLICIES[precision]
    if precision in FORMATS:
        raise InputError(
            f"Gradients cannot be computed in {precision}.",
            f"To prepare the network for {precision} engines, train it with `--for {precision}`.",
        )
    raise unknown_precision(precision, TRAINING_PRECISIONS, "training precision")
