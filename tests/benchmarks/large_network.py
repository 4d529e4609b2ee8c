"""A network with 2.4 GB of weights, from its file to a self-tested bundle. Needs about 10 GB of disk.

python -m tests.benchmarks.large_network
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import onnx_ir as ir

from workbench import Workspace
from workbench.network.importers.builder import NetworkBuilder

WIDTH, DEPTH = 10_000, 6


def write(path):
    """Returns an input and its output."""
    net, generator = NetworkBuilder("large"), np.random.default_rng(0)
    value = net.input("x", [WIDTH])
    x = y = generator.standard_normal((1, WIDTH), np.float32)
    for number in range(DEPTH):
        weights = generator.standard_normal((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
        value, y = net.append("MatMul", f"fc{number}", [value, net.weight(f"w{number}", weights)]), y @ weights
    net.output(value, "y")
    ir.save(net.model(), path, external_data="large.data")
    return x, y


def timed(job):
    start, result = time.perf_counter(), job.result()
    print(f"{job.title}: {time.perf_counter() - start:.1f} s")
    return result


def main():
    with tempfile.TemporaryDirectory() as folder, Workspace() as workspace:
        x, y = write(Path(folder) / "large.onnx")
        timed(workspace.set_source(Path(folder) / "large.onnx"))
        engine = timed(workspace.build("ort-cpu"))
        np.testing.assert_allclose(timed(workspace.run(engine.name, {"x": x}))["y"], y, atol=1e-4)
        print(timed(workspace.export(engine.name, Path(folder) / "bundle")).self_test.report)


if __name__ == "__main__":
    main()
