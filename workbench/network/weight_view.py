"""One weight of a layer as it is looked at: its statistics, a part of its values, and a picture of them."""

from dataclasses import dataclass

from workbench.base.records import Record
from workbench.network.tensors import Array, TensorInfo

# How much of a weight one view holds. Its statistics are always of the whole.
MOST_ROWS = MOST_COLUMNS = 256


class WeightStatistics(Record):
    count: int
    zeros: int
    non_finite: int
    # Of the finite values. None if there are none.
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    deviation: float | None = None
    # How many lie in each of some equal bins from `low` to `high`.
    histogram: tuple[int, ...] = ()


@dataclass(frozen=True)
class WeightView:
    """As a table, a weight has a row for each index of its first axis. Its other axes run along the row."""

    layer: str
    tensor: TensorInfo
    statistics: WeightStatistics
    table_size: tuple[int, int]
    # The row and the column at which `values` and `picture` start.
    start: tuple[int, int]
    values: Array
    picture: Array  # Height, width and RGBA, in bytes.
    caption: str  # What the picture shows.

    def column_title(self, column: int) -> str:
        """Its indices on the axes after the first, such as "2, 0, 1"."""
        indices = []
        for size in reversed((self.tensor.shape or ())[1:]):
            column, index = divmod(column, int(size or 1))
            indices.append(str(index))
        return ", ".join(reversed(indices))
