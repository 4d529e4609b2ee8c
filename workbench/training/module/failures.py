"""Turning PyTorch's errors about a layer into errors for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.base.errors import InputError
from workbench.training.module.layer import UnsupportedForm
from workbench.training.module.program import failed_layer

# What PyTorch raises at operands that do not fit.
RUN_FAILURES = RuntimeError, ValueError, IndexError, KeyError, TypeError, AttributeError, UnsupportedForm


@contextmanager
def explained() -> Iterator[None]:
    """A lack of memory is left for the caller, which can try a smaller batch."""
    try:
        yield
    except RUN_FAILURES as error:
        reason = str(error).strip().partition("\n")[0][:300]
        if (layer := failed_layer(error)) is None or "out of memory" in reason or "can't allocate memory" in reason:
            raise
        if isinstance(error, UnsupportedForm):
            reason = f"training does not support {reason}"
        raise InputError(
            f"The layer '{layer}' cannot be trained: {reason.rstrip('.')}.",
            "Replace it on the Repair page, or cut the network before it.",
        ) from error
