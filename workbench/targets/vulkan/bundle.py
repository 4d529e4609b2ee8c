"""What a `vulkan` bundle holds beside the engine: its loader, the runtime's source and a CMake project."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from workbench.compiler.report import REPORT_FILE
from workbench.network.tensors import TensorInfo
from workbench.targets.backend import copy_scripts
from workbench.targets.library import Session, write_library
from workbench.targets.spec import BundleNeeds
from workbench.targets.vulkan.generate import TEMPLATES
from workbench.targets.vulkan.toolchain import RUNTIME, RUNTIME_FILES, RUNTIME_SOURCES
from workbench_resources import RESOURCES
from workbench_resources.vulkan.engine import DESCRIPTION_FILE, LIBRARY_FILE, PLAN_FILE, WEIGHTS_FILE

_PLAN_START_BYTES = 24


def fill_bundle(folder: Path, bundle: Path, tolerance: float) -> BundleNeeds:
    description = json.loads((folder / DESCRIPTION_FILE).read_text(encoding="utf-8"))
    name, sources = description["name"], [f"{RUNTIME.name}/{file.name}" for file in RUNTIME_SOURCES]
    for file in (f"{name}.comp", PLAN_FILE, WEIGHTS_FILE, DESCRIPTION_FILE, LIBRARY_FILE, REPORT_FILE):
        shutil.copyfile(folder / file, bundle / file)
    (bundle / RUNTIME.name).mkdir()
    for source in RUNTIME_FILES:
        shutil.copyfile(source, bundle / RUNTIME.name / source.name)
    copy_scripts((RUNTIME.parent / "engine.py", RESOURCES / "native.py"), bundle)
    TEMPLATES.write("CMakeLists.txt", bundle / "CMakeLists.txt", name=name, sources=sources)
    inputs, outputs = ([TensorInfo(**port) for port in description[side]] for side in ("inputs", "outputs"))
    # The runtime checks both files against the plan's checksums, and the session knows the plan by its own checksum.
    sizes = {file: (folder / file).stat().st_size for file in (PLAN_FILE, WEIGHTS_FILE)}
    start = "".join(f"\\{byte:03o}" for byte in (folder / PLAN_FILE).read_bytes()[:_PLAN_START_BYTES])
    session = Session(name, "vulkan", inputs, outputs, {"sizes": sizes, "plan_start": start}, True, data=(*sizes,))
    library = write_library(bundle, replace(session, state=description.get("state")), tolerance)
    features = [need for need in description["needs"] if not need.startswith(("max", "memory"))]
    return BundleNeeds(
        python_packages=(),
        system=(
            "The Vulkan loader, and a GPU with a driver for Vulkan 1.1"
            + (f" that has {', '.join(features)}" if features else ""),
            "To build from source: a C99 compiler, and CMake 3.16 or any other build system",
        ),
        readme=TEMPLATES.text("README.md", **description, features=features),
        library=library.changed(sources=(f"{name}_session.c", *sources)),
    )
