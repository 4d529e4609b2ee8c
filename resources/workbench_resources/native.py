"""What the engines that Python calls through ctypes share: finding their files, and handing arrays to them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# The inputs or the outputs of engine.json, each with a name, a dtype and a shape.
Ports = Sequence[Mapping[str, Any]]
Loaded = TypeVar("Loaded")


def load_library(folder: Path, file: str, what: str, load: Callable[[Path], Loaded]) -> Loaded:
    """The one that CMake has built on this machine, or else the one that came with the engine."""
    advice = "Build it in the bundle's folder: cmake -S . -B build && cmake --build build"
    path = next((path for path in (folder / "build" / file, folder / file) if path.is_file()), None)
    if path is None:
        raise RuntimeError(f"The {what} has not been compiled for this machine. {advice}")
    try:
        return load(path)
    except OSError as error:
        raise RuntimeError(f"{file} was compiled for another kind of machine. {advice}") from error


def pointers(arrays: Sequence[Array]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * max(1, len(arrays)))(*[array.ctypes.data for array in arrays])


def empty_arrays(ports: Ports) -> list[Array]:
    return [np.empty(port["shape"], port["dtype"]) for port in ports]


def set_shapes(
    description: Mapping[str, Any], given: Sequence[Array], set_all: Callable[..., int], get_one: Callable[..., int]
) -> list[Array]:
    """For an engine with ranges: hands it the inputs' shapes, and gives empty outputs of the shapes that follow."""
    shapes = [np.array(array.shape, np.int64) for array in given]
    if set_all(pointers(shapes)):
        found = (f"'{port['name']}' is {list(x.shape)}" for port, x in zip(description["inputs"], given))  # noqa: B905
        raise ValueError(f"The shapes are out of range: {', '.join(found)}. {description['size_rule']}")
    outputs = []
    for number, port in enumerate(description["outputs"]):
        shape = np.zeros(len(port["shape"]), np.int64)
        get_one(number, shape.ctypes.data)
        outputs.append(np.empty(shape, port["dtype"]))
    return outputs


def checked_inputs(ports: Ports, inputs: Mapping[str, Array]) -> list[Array]:
    """In the order of `ports`, contiguous and aligned. Raises ValueError for one that is missing or misshapen.

    An engine with ranges checks the sizes itself.
    """
    arrays = []
    for port in ports:
        name = port["name"]
        if name not in inputs:
            raise ValueError(f"The input '{name}' is missing.")
        arrays.append(np.require(inputs[name], port["dtype"], ["C", "A"]))
        is_ranged = "usual_shape" in port and arrays[-1].ndim == len(port["shape"])
        if not is_ranged and list(arrays[-1].shape) != port["shape"]:
            raise ValueError(f"The input '{name}' has shape {list(arrays[-1].shape)}, but must be {port['shape']}.")
    return arrays
