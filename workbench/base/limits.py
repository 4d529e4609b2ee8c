"""How much the workbench takes, and refusing more before any of the work is done."""

import stat
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from workbench.base.errors import InputError
from workbench.base.files import unreadable
from workbench.base.formatting import scaled

_MB, _GB = 10**6, 10**9


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    fix: str

    def __str__(self) -> str:
        return self._text(self.most)

    def check(self, amount: float, subject: str) -> None:
        """`subject` starts a sentence that the amount ends, such as "net.onnx has"."""
        if amount > self.most:
            raise InputError(f"{subject} {self._text(amount)}, and the limit is {self}.", self.fix)

    def passed(self, subject: str) -> InputError:
        """For an amount that was not counted to its end."""
        return InputError(f"{subject} more than the limit of {self}.", self.fix)

    def _text(self, amount: float) -> str:
        if amount > 10**18:
            return f"over 10^18 {self.unit}"
        return scaled(amount, "B") if self.unit == "bytes" else f"{amount:,} {self.unit}"


_IN_PARTS = "If the file is sound, export the network in parts."

ONNX_FILE = Limit(2**31 - 1, "bytes", "Export it with its weights as external data.")
WEIGHTS = Limit(64 * _GB, "bytes", _IN_PARTS)
# These two are read whole, so they count both on disk and unpacked.
MAT_FILE = Limit(4 * _GB, "bytes", "Save only the network, or the samples, in a file of their own.")
ARCHIVE = Limit(16 * _GB, "bytes", "If these are samples, save them as .npy, which is read a part at a time.")
FRAMEWORK_FILE = Limit(16 * _GB, "bytes", "Save the network alone, or export it to ONNX with external data.")
FRAMEWORK_WEIGHTS = Limit(2 * _GB, "bytes", "Export it to ONNX yourself, with its weights as external data.")
TFLITE_FILE = Limit(2 * _GB, "bytes", "Export the network to ONNX, with its weights as external data.")
ARCHIVE_MEMBERS = Limit(100_000, "files", "Check that it is the right file.")
TABLE = Limit(256 * _MB, "bytes", "Use fewer rows, or save the numbers as .npy.")
DOCUMENT = Limit(256 * _MB, "bytes", "Check that it is the right file.")

LAYERS = Limit(100_000, "layers", _IN_PARTS)
NESTING = Limit(30, "levels", "Export the network with its functions inlined, and fewer branches within branches.")
MAT_NESTING = Limit(100, "levels", MAT_FILE.fix)
TENSOR = Limit(2**31, "values", "Use a smaller batch or input size. If the file fixes this size, export it again.")
AXES = Limit(32, "axes", "Check the shapes, and export the network again.")
RANGE = Limit(10_000_000, "elements", "Give a shorter range, and cut longer inputs into pieces.")
RANGES = Limit(16, "ranges", "Give axes that have the same size one name, or fix some of the sizes.")
FOLDED = Limit(2**28, "values", "Export the network with its constants as weights.")
LOOP_TURNS = Limit(10_000_000, "turns", "Give the loop a smaller count, or a condition that ends it.")

SAMPLES = Limit(10_000_000, "samples", "Use a part of them: a few thousand are enough to calibrate and validate.")
SAMPLE_FILES = Limit(2_000_000, "files", "Give a folder that holds only the samples, or a part of them.")
FOLDER_NESTING = Limit(30, "levels", SAMPLE_FILES.fix)
LINKED_WAYS = Limit(100, "ways", "Take out the links that repeat a folder.")
MADE_UP_SAMPLES = Limit(100_000, "samples", "Make up fewer: a few thousand are enough to calibrate and validate.")
MADE_UP_VALUES = Limit(2000, "values", "Give real samples: made-up pictures or signals are nothing like real ones.")
SAMPLES_LISTED = Limit(10_000, "samples", "List them a part at a time.")
MASK_CLASSES = Limit(1000, "classes", "Save the masks as PNG, with one value or colour for each class.")
PIXELS = Limit(128_000_000, "pixels", "Scale the image down.")

PREDICTED_SAMPLES = Limit(100_000, "samples", "Give them in parts, or use `workbench run`.")
PREDICTED_VALUES = Limit(2**28, "values", "Give fewer samples at a time.")
TRAINING_DEVICES = Limit(64, "devices", "Name fewer devices.")

CONSTANT = Limit(65_536, "values", "Export the network with that tensor as a weight.")
CACHE = Limit(2**20, "positions", "Give a smaller limit.")
STATE = Limit(4 * _GB, "bytes", "Give the cache a smaller limit.")
FORMULA = Limit(4000, "characters", "Supply the layer as an ONNX file.")
FORMULA_NESTING = Limit(100, "levels", FORMULA.fix)

# What a worker may take: a share of the machine's memory, and the time that it may go without any progress.
WORKER_MEMORY_SHARE = 0.75
QUICK_TASK_S, LONG_TASK_S = 300, 3600
# What reading a file may add to a process.
_READING_BYTES, _READING_GROWTH = 2 * _GB, 10


def checked_size(path: Path, limit: Limit | None = None) -> int:
    """The size of a file. A pipe or a device is refused, since reading one may never end."""
    try:
        status = path.stat()
    except OSError as error:
        raise unreadable(path, error) from error
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise InputError(f"Cannot read {path}: it is {kind}.", "Give a file.")
    if limit is not None:
        limit.check(status.st_size, f"{path} has")
    return status.st_size


def read_whole(path: Path, limit: Limit = DOCUMENT) -> bytes:
    checked_size(path, limit)
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def check_archive(archive: zipfile.ZipFile, path: Path) -> None:
    """The sizes that an archive declares can be relied on: `zipfile` gives no more of a member than that."""
    members = archive.infolist()
    ARCHIVE_MEMBERS.check(len(members), f"{path} holds")
    ARCHIVE.check(sum(member.file_size for member in members), f"Unpacked, {path} has")


@contextmanager
def memory_for_reading(path: Path, size: int) -> Iterator[None]:
    """Refuse a file that asks for far more memory than its `size` explains. For workers: it binds the process."""
    allowed = _READING_BYTES + _READING_GROWTH * size
    try:
        with _growing_by_at_most(allowed):
            yield
    except MemoryError as error:
        raise InputError(
            f"Reading {path} takes more memory than is free, or than the limit of {scaled(allowed, 'B')} for its size.",
            "It may be damaged. Export or copy it again.",
        ) from error


@contextmanager
def _growing_by_at_most(allowed: int) -> Iterator[None]:
    """Only Linux counts mapped memory towards this limit. Elsewhere the cap on the whole worker is what holds."""
    if sys.platform != "linux":
        yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    wanted = psutil.Process().memory_info().data + allowed
    resource.setrlimit(resource.RLIMIT_DATA, (wanted if soft == resource.RLIM_INFINITY else min(wanted, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
