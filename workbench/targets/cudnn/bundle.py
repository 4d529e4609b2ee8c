"""What a `cudnn` bundle holds beside the engine: its loader, a CMake project and a self-test in C."""

import shutil
from dataclasses import replace
from pathlib import Path

from workbench.compiler.report import REPORT_FILE
from workbench.network.tensors import TensorInfo
from workbench.targets.backend import copy_scripts
from workbench.targets.cudnn.families import RUNTIME, runtime_sources
from workbench.targets.cudnn.generate import RESOURCES, TEMPLATES
from workbench.targets.cudnn.spec import parse_capability
from workbench.targets.cudnn.toolchain import architectures
from workbench.targets.library import Session, write_library
from workbench.targets.spec import BundleNeeds, MachineNeeds
from workbench_resources.cudnn.engine import DESCRIPTION_FILE, STEPS_FILE, TUNING_FILE, WEIGHTS_FILE, read_description


def fill_bundle(folder: Path, bundle: Path, tolerance: float) -> BundleNeeds:
    engine = read_description(folder)
    name = engine.name
    own = (f"{name}.h", f"{name}.cu", f"lib{name}.so")
    for file in (*own, WEIGHTS_FILE, TUNING_FILE, DESCRIPTION_FILE, STEPS_FILE, REPORT_FILE):
        shutil.copyfile(folder / file, bundle / file)
    shutil.copytree(folder / RUNTIME.name, bundle / RUNTIME.name, copy_function=shutil.copyfile)
    shutil.copyfile(RESOURCES / "find_cuda.cmake", bundle / "find_cuda.cmake")
    copy_scripts([RESOURCES / "engine.py"], bundle)
    values = {
        "engine": engine,
        "name": name,
        "architectures": architectures(parse_capability(engine.compute_capability)),
        "runtime": runtime_sources(folder),
    }
    TEMPLATES.write("CMakeLists.txt", bundle / "CMakeLists.txt", **values)
    first = engine.batches[0]
    inputs, outputs = ([TensorInfo(**vars(port)) for port in ports] for ports in (first.inputs, first.outputs))
    data, settings = (WEIGHTS_FILE, TUNING_FILE), {"autotune": engine.autotune}
    session = Session(name, "cudnn", inputs, outputs, settings, on_gpu=True, data=data, checked=(WEIGHTS_FILE,))
    cuda = engine.cuda_major
    return BundleNeeds(
        python_packages=(
            f"nvidia-cudnn-cu{cuda}>=9,<10",
            "nvidia-cublas-cu12" if cuda == 12 else f"nvidia-cublas=={cuda}.*",
        ),
        system=(
            f"Linux, and an NVIDIA GPU of compute capability {engine.compute_capability} or later",
            f"An NVIDIA driver for CUDA {cuda} or later",
            "To build from source: CMake 3.24, g++, nvcc, cuDNN 9 and cuBLASLt",
        ),
        machine=MachineNeeds(system="Linux", gpu=True, cuda=cuda, compute_capability=engine.compute_capability),
        readme=TEMPLATES.text("README.md", **values),
        library=write_library(
            bundle, replace(session, state=engine.state, size_rule=engine.size_rule or ""), tolerance
        ),
    )
