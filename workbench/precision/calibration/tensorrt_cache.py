"""TensorRT's calibration cache, as its calibrators wrote it up to version 10."""

import math
import struct
from pathlib import Path

from workbench.base.errors import InputError

SIGNATURE = b"TRT-"


def read_cache(content: bytes, path: Path) -> dict[str, float]:
    """The largest magnitude that each tensor keeps. After the first line, each is a name and the bits of a scale."""
    magnitudes = {}
    for number, line in enumerate(content.decode(errors="replace").splitlines()[1:], 2):
        name, _, digits = line.strip().rpartition(":")
        if not line.strip():
            continue
        try:
            (scale,) = struct.unpack(">f", int(digits, 16).to_bytes(4, "big"))
        except (ValueError, OverflowError):
            scale = math.nan
        if not name or not 0 <= scale < math.inf:
            raise InputError(
                f"Line {number} of {path} is not a tensor's name and a finite scale in hexadecimal: {line[:80]}",
                "Copy the cache again, or calibrate on data.",
            )
        magnitudes[name] = scale * 127
    return magnitudes
