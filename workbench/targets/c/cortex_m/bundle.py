"""What a microcontroller's bundle holds beside its sources: a CMake project, a bare-metal example and the firmware."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from workbench.compiler.ir.expressions import kind_for
from workbench.compiler.render.dialect import literal
from workbench.compiler.report import REPORT_FILE
from workbench.network.tensors import Array
from workbench.targets.backend import copy_scripts
from workbench.targets.c.cortex_m.cores import CORES
from workbench.targets.c.cortex_m.sources import RESOURCES, TEMPLATES, description_in
from workbench.targets.c.cortex_m.toolchain import BOARD, FLAGS, LINKING
from workbench.targets.c.generate import KERNELS, PortSource, ports_of
from workbench.targets.spec import BundleNeeds, Library
from workbench_resources import RESOURCES as ALL_RESOURCES
from workbench_resources.c.cortex_m.engine import FIRMWARE, QEMU
from workbench_resources.c.engine import DESCRIPTION_FILE

_NUMBERS_A_LINE = 12
# The example leaves out a tensor with more elements, which would crowd the network out of flash.
_MOST_ELEMENTS = 2**17


def fill_bundle(folder: Path, bundle: Path) -> BundleNeeds:
    description = description_in(folder)
    name, core, ports = description["name"], CORES[description["instructions"]], ports_of(description)
    for file in (f"{name}.h", f"{name}.c", f"{name}_weights.h", FIRMWARE, DESCRIPTION_FILE, REPORT_FILE):
        if (folder / file).is_file():
            shutil.copyfile(folder / file, bundle / file)
    for each in (KERNELS, BOARD):
        shutil.copytree(folder / each, bundle / each, copy_function=shutil.copyfile)
    (bundle / "engine.py").write_bytes((RESOURCES / "engine.py").read_bytes().replace(b"from ...", b"from ."))
    copy_scripts((ALL_RESOURCES / "native.py", ALL_RESOURCES / "state.py"), bundle)
    values = description | {"core": core, "ports": ports, "flags": FLAGS[1:], "linking": LINKING}
    values["case"] = _first_case(bundle / "vectors", ports, description["quantized"])
    for file in ("CMakeLists.txt", "example.c", "example_case.h"):
        TEMPLATES.write(file, bundle / file, **values)
    TEMPLATES.write("toolchain.cmake", bundle / BOARD / "toolchain.cmake", **values)
    return BundleNeeds(
        python_packages=(),
        system=(
            f"To run it with no board: {QEMU} 7.2 or later",
            "To build from source: Arm's GNU toolchain 12 or later, and CMake 3.16 or any other build system",
        ),
        library=Library(name=name, readme=TEMPLATES.text("README.md", **values)),
    )


def _first_case(vectors: Path, ports: list[PortSource], quantized: dict[str, Any]) -> dict[str, list[str]]:
    """By variable, the numbers of an input, or the lowest and the highest that each element of an output may be."""
    case: dict[str, list[str]] = {}
    for side, is_input in (("input", True), ("output", False)):
        for number, port in enumerate(each for each in ports if each.is_input == is_input):
            values = np.load(vectors / f"{side}_{number}.npy")[0].ravel()
            parameters = quantized[f"{side}s"].get(port.name)
            if is_input and values.size <= _MOST_ELEMENTS:
                case[port.variable] = [_text(_as_port(values, port, parameters))]
            elif not is_input and 0 < values.size <= _MOST_ELEMENTS and port.dtype not in ("float16", "bfloat16"):
                allowed = np.load(vectors / f"allowed_{number}.npy")[0].ravel()
                with np.errstate(invalid="ignore"):
                    limits = [values + sign * allowed if allowed.any() else values for sign in (-1, 1)]
                case[port.variable] = [
                    _text(_as_port(np.where(np.isfinite(values), each, sign * np.inf), port, parameters))
                    for sign, each in zip((-1, 1), limits, strict=True)
                ]
    is_whole = all(port.variable in case for port in ports if port.is_input)
    return case if is_whole else {}


def _as_port(values: Array, port: PortSource, parameters: dict[str, Any] | None) -> Array:
    if parameters:
        values = np.rint(values / np.float32(parameters["scale"])) + parameters["zero_point"]
    dtype = np.dtype(np.uint8 if port.dtype == "bool" else port.dtype)
    if dtype.kind in "iu" and values.dtype.kind == "f":
        values = values.clip(max(np.iinfo(dtype).min, -(2.0**62)), min(np.iinfo(dtype).max, 2.0**62))
    return values.astype(dtype).view(np.uint16) if port.dtype in ("float16", "bfloat16") else values.astype(dtype)


def _text(values: Array) -> str:
    texts = [literal(number, kind_for(values.dtype)) for number in values.tolist()]
    return ",\n  ".join(", ".join(texts[at : at + _NUMBERS_A_LINE]) for at in range(0, len(texts), _NUMBERS_A_LINE))
