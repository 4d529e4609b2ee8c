"""Whether the steps' times add up to the engine's within 15%, and predicted memory is within 10% of measured.

    python -m tests.benchmarks.adding_up [--rows resnet18:c:fp32:1 ...] [--gpu] [--keep FOLDER] [--only-build]

A row is NETWORK:TARGET:PRECISION:BATCH. The weights are seeded, and everything goes through `Workspace`. Engines on
the CPU get one thread. A second run with the same `--keep` builds nothing again.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks import networks_cudnn
from workbench import Workspace
from workbench.base import formatting
from workbench.network.serialization import write_onnx

NETWORKS = ("resnet18", "resnet50", "policy", "vit_base")
CPU_ROWS = [
    *(f"{name}:{target}:fp32:1" for name in NETWORKS for target in ("c", "ort-cpu")),
    *(f"resnet18:{target}:{rest}" for target in ("c", "ort-cpu") for rest in ("int8:1", "fp32:8")),
]
GPU_ROWS = [
    *(f"{name}:cudnn:fp16:{batch}" for name in ("resnet18", "resnet50", "vit_base") for batch in (1, 32)),
    *("resnet18:cudnn:fp32:1", "resnet18:cudnn:int8:1", "resnet50:cudnn:int8:32", "policy:cudnn:fp32:1"),
]
PLAN_THEIR_MEMORY = ("c", "cudnn")


def project_of(name, folder):
    if not (path := folder / f"{name}.wbproj").exists():
        network = getattr(networks_cudnn, name)
        write_onnx(networks_cudnn.Graph(network).model, folder / f"{name}.onnx")
        np.save(folder / f"{name}.npy", networks_cudnn.example(network, 8))
        with Workspace() as workspace:
            workspace.set_source(folder / f"{name}.onnx").result()
            workspace.set_data(calibration=folder / f"{name}.npy").result()
            workspace.save(path)
    return path


def report(row, engine):
    """Prints a line, and says whether the row passes."""
    profile, memory, latency = engine.profile, engine.memory, engine.latency
    steps, predicted = profile.layers_ms / profile.engine_ms, memory.predicted_bytes / (memory.measured_bytes or np.nan)
    passes = abs(steps - 1) <= 0.15 or bool(profile.why_apart)
    passes &= abs(predicted - 1) <= 0.1 or engine.spec.target not in PLAN_THEIR_MEMORY
    print(
        f"{row:26} p50 {formatting.duration(latency.p50_ms):>9} ± {latency.margin:.1%}  steps/run {steps:.2f}  "
        f"predicted {formatting.scaled(memory.predicted_bytes, 'B'):>8}  predicted/measured {predicted:.2f}",
        *["MISSED"] * (not passes),
        *filter(None, (profile.why_apart, *latency.warnings)),
        flush=True,
    )
    return passes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--only-build", action="store_true")
    given, passes = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as scratch:
        (folder := given.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for row in given.rows or (GPU_ROWS if given.gpu else CPU_ROWS):
            network, target, precision, batch = row.split(":")
            with Workspace(project_of(network, folder)) as workspace:
                options = {"threads": 1} if target in ("c", "ort-cpu") else {}
                name = workspace.build(target, precision, batch=int(batch), options=options, plain=True).result().name
                if not given.only_build:
                    workspace.bench(name).result()
                    passes &= report(row, workspace.profile(name).result())
                workspace.save()
    sys.exit(not passes)


if __name__ == "__main__":
    main()
