"""The weights file: a magic word, a fingerprint that ties it to its source, and the aligned arrays."""

import hashlib
from pathlib import Path

from workbench.codegen.arena import Placement, round_up
from workbench.codegen.program import Program

MAGIC = b"NWWEIGHT"
FINGERPRINT_LENGTH = 24
HEADER_BYTES = len(MAGIC) + FINGERPRINT_LENGTH


def plan_weights(program: Program, alignment: int) -> Placement:
    """The weights in the order of their first use. Offsets count from the end of the header."""
    offsets, size = {}, 0
    for step in program.steps:
        for buffer in step.reads:
            if buffer.data is not None and buffer not in offsets:
                offsets[buffer] = size
                size += round_up(buffer.size_bytes, alignment)
    return Placement(offsets, size)


def write_weights(placement: Placement, path: Path, header_bytes: int = HEADER_BYTES) -> str:
    """Write the file, and return its fingerprint. A longer header ends in zeros."""
    content = bytearray(placement.size_bytes)
    for buffer, offset in placement.offsets.items():
        assert buffer.data is not None
        little_endian = buffer.data.astype(buffer.dtype.newbyteorder("<"), copy=False)
        content[offset : offset + buffer.size_bytes] = little_endian.tobytes(order="C")
    fingerprint = hashlib.sha256(content).hexdigest()[:FINGERPRINT_LENGTH]
    with path.open("wb") as file:
        file.write((MAGIC + fingerprint.encode()).ljust(header_bytes, b"\0"))
        file.write(content)
    return fingerprint
