"""The self-test of an engine on the bundle's vectors. `host/vectors.h` and `test_mex.m` compare in the same way.

For each output, `vectors/allowed_N.npy` has the error that each value may have, and inf where it is not compared.
`vectors/typical_N.npy` has, for each channel, the mean share of that which rounding explains.
Where the sizes vary, each folder `vectors/size_N` has the same files for one case at another size.
With state, the cases are steps, and `vectors/resets.npy` says what comes before each: -2 for nothing, -1 for a reset,
and otherwise the number of the one stream to reset.
"""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NOT_CHECKED_FILE = "not_checked.txt"
PICTURE_FILE = "picture.png"
RESETS_FILE = "resets.npy"
GOES_ON, RESETS_ALL = -2, -1

Array = NDArray[Any]


def self_test(network: Any, vectors: Path) -> tuple[bool, list[str]]:
    """Whether nothing failed, and a line for each output and for the preprocessing. `network` is that of `run.py`."""
    settings = network.manifest["self_test"]
    passed, lines = _cases_pass(network, vectors, settings)
    for number in range(1, settings.get("other_sizes", 0) + 1):
        folder = vectors / f"size_{number}"
        passes, found = _cases_pass(network, folder, settings | {"cases": 1, "picture_case": None})
        shape = " x ".join(map(str, np.load(folder / "input_0.npy", mmap_mode="r").shape[1:]))
        passed, lines = passed and passes, [*lines, *(f"At {shape}, {line}" for line in found)]
    return passed, lines


def _cases_pass(network: Any, vectors: Path, settings: dict[str, Any]) -> tuple[bool, list[str]]:
    manifest = network.manifest
    inputs = {each["name"]: np.load(vectors / f"input_{i}.npy") for i, each in enumerate(manifest["inputs"])}
    cases = ({name: np.asarray(array[i]) for name, array in inputs.items()} for i in range(settings["cases"]))
    resets = np.load(vectors / RESETS_FILE).tolist() if manifest.get("state") else [GOES_ON] * settings["cases"]
    try:
        results = []
        for case, reset in zip(cases, resets, strict=True):
            if reset != GOES_ON:
                network.reset(None if reset == RESETS_ALL else reset)
            results.append(network.run_batch(case))
    except ValueError as error:
        return False, [str(error)]
    passed, lines, cases_text = True, [], f"{len(results)} cases" if len(results) > 1 else "1 case"
    for number, name in enumerate(each["name"] for each in manifest["outputs"]):
        arrays = [result[name] for result in results]
        actual = np.stack(arrays) if len({array.shape for array in arrays}) == 1 else None
        error_size, used = compare_output(vectors, number, actual, settings["tolerance"])
        passed &= used <= 1
        found = f"largest error {error_size:.3g} in {cases_text}, {100 * used:.3g}% of what is allowed"
        is_compared = used > 0 or np.isfinite(np.load(vectors / f"allowed_{number}.npy")).any()
        lines.append(f"{name}: {found if is_compared else 'not compared'}")
    if manifest.get("state"):
        alone = sum(reset >= 0 for reset in resets)
        lines.append(
            f"State: {len(resets)} steps in {resets.count(RESETS_ALL) + 1} sequences"
            + ", and one stream reset alone" * alone
        )
    if settings["picture_case"] is None:
        return passed, lines
    if importlib.util.find_spec("PIL") is None:
        return passed, [*lines, "Preprocessing: not tested, since without Pillow this machine takes no pictures"]
    sample = next(iter(inputs.values()))[settings["picture_case"]]
    try:
        is_alike = prepares_alike(
            network.prepared(vectors / PICTURE_FILE)[0], sample[0] if manifest["batched"] else sample
        )
    except (ArithmeticError, LookupError, OSError, TypeError, ValueError):  # The manifest's steps are damaged.
        is_alike = False
    found = "is prepared as it was at export" if is_alike else "is NOT prepared as it was at export"
    return passed and is_alike, [*lines, f"Preprocessing: a picture {found}"]


def why_not_checked(vectors: Path) -> str:
    """Empty if the test can tell wrong weights from right ones."""
    path = vectors / NOT_CHECKED_FILE
    return path.read_text("utf-8").strip() if path.exists() else ""


def compare_output(vectors: Path, number: int, actual: Array | None, tolerance: float) -> tuple[float, float]:
    """The largest error, and how much of its limits the output uses. It passes up to 1.

    `actual` has an axis of cases first, and is None if their sizes differ.
    """
    expected = np.load(vectors / f"output_{number}.npy").astype(float)
    allowed, typical = (np.load(vectors / f"{kind}_{number}.npy") for kind in ("allowed", "typical"))
    is_compared = np.isfinite(allowed)
    if actual is None or actual.shape != expected.shape:
        return (0, 0) if expected.size and not is_compared.any() else (np.inf, np.inf)
    if not expected.size:
        return 0, 0
    actual = actual.astype(float)
    differs = is_compared & (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    with np.errstate(all="ignore"):
        errors = np.where(differs, np.nan_to_num(np.abs(actual - expected), nan=np.inf, posinf=np.inf), 0)
        shares = np.where(differs, errors / allowed, 0)
        means = shares.mean(tuple(axis for axis, size in enumerate(typical.shape) if size == 1), keepdims=True)
    return float(errors.max()), float(max(shares.max(), (means / (tolerance * typical)).max()))


def prepares_alike(prepared: Array, expected: Array) -> bool:
    """Another release of Pillow may round a few pixels the other way. Any change to the steps moves most of them."""
    if prepared.size != expected.size:
        return False
    expected = expected.astype(float).ravel()
    errors, span = np.abs(prepared.astype(float).ravel() - expected), float(np.ptp(expected))
    return bool(errors.max() <= span / 100 and errors.mean() <= span / 10_000)
