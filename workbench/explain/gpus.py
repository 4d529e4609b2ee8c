"""The table of GPUs: the published one, and the user's own file, whose entries add to it or replace its."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from platformdirs import user_config_path
from pydantic import Field, field_validator

from workbench.base.errors import InputError, unknown_name
from workbench.base.files import unwritable, write_atomically
from workbench.base.limits import read_whole
from workbench.base.records import Record, parse_settings, to_json
from workbench.base.stored_formats import Format
from workbench.explain.phrases import listed
from workbench.jobs.devices import hardware_name
from workbench.precision.formats import FORMATS
from workbench_resources import RESOURCES

PUBLISHED = RESOURCES / "gpus.json"
GPUS_FORMAT = Format(
    "network-workbench-gpus",
    "a table of GPUs",
    "Correct or delete the file. "
    'It must hold {"gpus": [{"name": ..., "memory_gb": ..., "bandwidth_gb_s": ..., "fp32": ...}]}.',
    header_is_optional=True,
)
# From the widest to the narrowest. `Gpu` has a field for each.
RATED = tuple(sorted(FORMATS, key=lambda name: -FORMATS[name].bits))

_Rate = Annotated[float, Field(ge=1e-4, le=1e6, allow_inf_nan=False)]


class Gpu(Record):
    """Rates are dense, without sparsity. One that is None is of a precision that the GPU does not have."""

    name: str = Field(title="Name", description="Give it a name of one line.")
    memory_gb: _Rate = Field(title="Memory, GB", description="Give its memory in GB, such as 24.")
    bandwidth_gb_s: _Rate = Field(title="Bandwidth, GB/s", description="Give its bandwidth in GB/s, such as 936.")
    fp64: _Rate | None = Field(None, title="fp64, TFLOP/s", description="Give TFLOP/s without tensor cores.")
    fp32: _Rate = Field(title="fp32, TFLOP/s", description="Give its fp32 rate in TFLOP/s, such as 35.6.")
    tf32: _Rate | None = Field(None, title="tf32, TFLOP/s", description="Give dense TFLOP/s on tensor cores.")
    fp16: _Rate | None = Field(None, title="fp16, TFLOP/s", description="Give dense TFLOP/s with sums in fp32.")
    bf16: _Rate | None = Field(None, title="bf16, TFLOP/s", description="Give dense TFLOP/s with sums in fp32.")
    int8: _Rate | None = Field(None, title="int8, TOP/s", description="Give dense TOP/s on tensor cores.")
    fp8: _Rate | None = Field(None, title="fp8, TFLOP/s", description="Give dense TFLOP/s with sums in fp32.")
    multiprocessors: int | None = Field(
        None, ge=1, le=10_000, title="Multiprocessors", description="Give the number of SMs, such as 82."
    )
    capability: str = Field(
        "", pattern=r"^([0-9]{1,2}\.[0-9])?$", title="Compute capability", description="Give one such as 8.6."
    )
    reported_as: tuple[str, ...] = Field(
        (), title="Reported as", description="Give the names that nvidia-smi shows for it, with commas between."
    )
    source: str = Field("", title="Source", description="Say where the figures are from.")

    @field_validator("name")
    @classmethod
    def _is_one_line(cls, name: str) -> str:
        if not (_plain(name) and name.isprintable()):
            raise ValueError("it needs a letter or a digit, on one line")
        return name.strip()

    @field_validator("reported_as", mode="before")
    @classmethod
    def _split(cls, names: object) -> object:
        return tuple(filter(None, map(str.strip, names.split(",")))) if isinstance(names, str) else names

    @property
    def operations_per_s(self) -> dict[str, float]:
        return {precision: rate * 1e12 for precision in RATED if (rate := getattr(self, precision))}


def own_file() -> Path:
    usual = user_config_path("network-workbench", appauthor=False) / "gpus.json"
    return Path(os.environ.get("WORKBENCH_GPUS") or usual)


def own_gpus() -> tuple[Gpu, ...]:
    return _read(own_file()) if own_file().exists() else ()


def all_gpus() -> tuple[Gpu, ...]:
    return _by_name(*_read(PUBLISHED), *own_gpus())


def add_gpu(name: str, figures: Mapping[str, object]) -> Gpu:
    """For a GPU that the table has, the figures that are left out stay. One given as "" or None is taken away."""
    with _locked():
        known = next((gpu for gpu in all_gpus() if _plain(gpu.name) == _plain(str(name))), None)
        merged = (known.model_dump(exclude={"source"}) if known else {}) | {"name": name} | dict(figures)
        kept = {key: value for key, value in merged.items() if value not in ("", None) or key not in Gpu.model_fields}
        if "name" not in kept:
            raise InputError("The GPU has no name.", "Give it one, such as RTX 3080.")
        missing = [key for key, field in Gpu.model_fields.items() if field.is_required() and key not in kept]
        if missing and set(kept) <= set(Gpu.model_fields):
            fixes = (Gpu.model_fields[key].description or "" for key in missing)
            raise InputError(f"The {name} needs {listed(missing)}.", " ".join(fixes))
        gpu = parse_settings(Gpu, kept, "The GPU")
        _write(_by_name(*own_gpus(), gpu))
    return gpu


def remove_gpu(name: str) -> Gpu:
    """A published GPU that the user's entry replaced comes back."""
    with _locked():
        gpu, own = gpu_named(name, all_gpus()), own_gpus()
        if gpu not in own:
            raise InputError(f"The {gpu.name} is of the published table.", "Only GPUs that you added can be removed.")
        _write(other for other in own if other != gpu)
    return gpu


def gpu_named(name: str, gpus: Iterable[Gpu]) -> Gpu:
    """By its whole name, or by some of its words if only one has them: "3090" will do."""
    table = list(gpus)
    exact = [gpu for gpu in table if _plain(name) in map(_plain, (gpu.name, *gpu.reported_as))]
    words = set(_words(name))
    found = exact[-1:] or [gpu for gpu in table if words and words <= set(_words(gpu.name))]
    if len(found) > 1:
        raise InputError(f"'{name}' could be several GPUs.", f"Choose from: {', '.join(gpu.name for gpu in found)}.")
    if not found:
        error = unknown_name("GPU", name, (gpu.name for gpu in table))
        raise InputError(error.problem, f"{error.fix} `workbench gpus` lists them, and adds others.")
    return found[0]


def gpu_reported_as(device: str, gpus: Iterable[Gpu]) -> Gpu | None:
    """Only a whole name counts: a Ti, a laptop's part or a slice of a GPU has other rates."""
    name = _plain(hardware_name(device))
    return next((gpu for gpu in reversed(list(gpus)) if name in map(_plain, (gpu.name, *gpu.reported_as))), None)


def _words(name: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", name.casefold()) if word not in ("nvidia", "geforce", "tesla")]


def _plain(name: str) -> str:
    return "".join(_words(name))


def _by_name(*gpus: Gpu) -> tuple[Gpu, ...]:
    return tuple({_plain(gpu.name): gpu for gpu in gpus}.values())


def _read(path: Path) -> tuple[Gpu, ...]:
    entries = GPUS_FORMAT.content_of(read_whole(path), path).get("gpus")
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise GPUS_FORMAT.unreadable(path, "it has no list of GPUs")
    gpus = []
    for number, entry in enumerate(entries, 1):
        try:
            gpus.append(parse_settings(Gpu, entry, "the GPU"))
        except InputError as error:
            problem = f"In entry {number} of {path}, {error.problem[0].lower()}{error.problem[1:]}"
            raise InputError(problem, error.fix) from error
    return tuple(gpus)


def _write(gpus: Iterable[Gpu]) -> None:
    entries = [gpu.model_dump(mode="json", exclude_defaults=True) for gpu in gpus]
    write_atomically(own_file(), to_json(GPUS_FORMAT.with_header({"gpus": entries})).encode())


def _locked() -> FileLock:
    """So that two commands at once do not lose one's entry."""
    path = own_file()
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(lock.lock_file).touch()
    except OSError as error:
        raise unwritable(path, error) from error
    return lock
