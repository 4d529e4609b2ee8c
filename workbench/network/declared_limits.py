"""The limits and the names that a network's file declares for the values of an input, as an agent's does."""

import onnx_ir as ir
from pydantic import FiniteFloat, ValidationError

from workbench.base.records import Record

_KEY = "workbench.limits"


class DeclaredLimits(Record):
    """An entry for each value of one sample, in row-major order. None is an infinite limit."""

    low: tuple[FiniteFloat | None, ...] = ()
    high: tuple[FiniteFloat | None, ...] = ()
    names: tuple[str, ...] = ()


def declare_limits(value: ir.Value, limits: DeclaredLimits) -> None:
    value.metadata_props[_KEY] = limits.model_dump_json()


def declared_limits(value: ir.Value, size: int) -> DeclaredLimits:
    """For a sample of `size` values. What does not fit that, as after a change of shape, counts as not declared."""
    try:
        stored = DeclaredLimits.model_validate_json(value.metadata_props.get(_KEY, "{}"))
    except ValidationError:
        stored = DeclaredLimits()
    low, high = (ends if len(ends) == size else (None,) * size for ends in (stored.low, stored.high))
    return DeclaredLimits(low=low, high=high, names=stored.names if len(stored.names) == size else ())
