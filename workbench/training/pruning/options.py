"""What the user can say about pruning."""

from pydantic import Field

from workbench.base.records import Record

LEAST_SHARE = 0.01


class PruningOptions(Record):
    keep: float = Field(
        default=0.5,
        ge=LEAST_SHARE,
        lt=1,
        allow_inf_nan=False,
        title="Keep",
        description="The share of the multiply-adds that is kept.",
    )
