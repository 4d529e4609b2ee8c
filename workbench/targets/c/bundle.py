"""What a `c` bundle holds beside the engine: its loader, a CMake project, an example and a self-test in C."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from workbench.compiler.report import REPORT_FILE
from workbench.network.tensors import TensorInfo
from workbench.targets.backend import copy_scripts
from workbench.targets.c.functions import RESOURCES, TEMPLATES
from workbench.targets.c.generate import KERNELS, ports_of
from workbench.targets.c.instructions import INSTRUCTIONS
from workbench.targets.c.toolchain import HOST
from workbench.targets.library import Session, write_library
from workbench.targets.spec import BundleNeeds, MachineNeeds
from workbench_resources.c.engine import DESCRIPTION_FILE, WEIGHTS_FILE


def fill_bundle(folder: Path, bundle: Path, tolerance: float) -> BundleNeeds:
    description = json.loads((folder / DESCRIPTION_FILE).read_text(encoding="utf-8"))
    name, instructions = description["name"], INSTRUCTIONS[description["instructions"]]
    for file in (
        f"{name}.h",
        f"{name}.c",
        f"{name}_weights.h",
        f"{name}.so",
        WEIGHTS_FILE,
        DESCRIPTION_FILE,
        REPORT_FILE,
    ):
        if (folder / file).is_file():
            shutil.copyfile(folder / file, bundle / file)
    for source in (folder / KERNELS, HOST):
        shutil.copytree(source, bundle / source.name, copy_function=shutil.copyfile)
    copy_scripts((RESOURCES / "engine.py", RESOURCES.parent / "native.py"), bundle)
    values = description | {
        "instructions": instructions,
        "ports": ports_of(description),
        "runs_on_arm": instructions.family in ("", "aarch64"),
        "has_library": (folder / f"{name}.so").is_file(),
    }
    for file in ("CMakeLists.txt", "example.c"):
        TEMPLATES.write(file, bundle / file, **values)
    axes = [port.pop("counted_axis", None) for port in description["outputs"]]
    counted = {number: axis for number, axis in enumerate(axes) if axis is not None}
    inputs, outputs = (
        [TensorInfo(name=port["name"], dtype=port["dtype"], shape=port["shape"]) for port in description[side]]
        for side in ("inputs", "outputs")
    )
    # The network's own `init` checks its weights.
    data = (WEIGHTS_FILE,) if description["weight_file_bytes"] else ()
    session = Session(name, "c", inputs, outputs, {"threads": description["threads"]}, data=data, counted_axes=counted)
    session = replace(session, state=description.get("state"), size_rule=description.get("size_rule", ""))
    cpu = [f"An {instructions.family} CPU that has {instructions.title}"] if instructions.family else []
    compiler = "GCC or Clang" if instructions.family else "a C99 compiler"
    return BundleNeeds(
        python_packages=(),
        system=(*cpu, f"To build from source: {compiler}, and CMake 3.16 or any other build system"),
        machine=MachineNeeds(cpu_family=instructions.family, cpu_features=sorted(instructions.features)),
        readme=TEMPLATES.text("README.md", **values),
        library=write_library(bundle, session, tolerance),
    )
