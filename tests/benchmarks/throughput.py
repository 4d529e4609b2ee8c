"""Pictures a second from host memory to host memory: from floats and from bytes, with and without overlapped copies.

    python -m tests.benchmarks.throughput [--rows cudnn:fp16:32 vulkan:int8:32 ...] [--keep FOLDER] [--only-build]

The network has seeded weights, and its pictures are tinted noise with ImageNet's normalization. The arrays are not
pinned. The outputs of the timed calls are checked against ONNX Runtime on the CPU in fp32. Engines that are in the kept
folder are not built again.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from tests.benchmarks import networks_cudnn
from tests.samples import HeldSamples
from workbench.data.byte_input import ByteInput
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.settings import Calibration
from workbench.targets.backend import load_backend, time_each
from workbench.targets.build import build_engine
from workbench.targets.registry import target_named

ROWS = ("cudnn:fp16:32", "cudnn:int8:32", "vulkan:fp16:32", "vulkan:int8:32")
LARGEST_ERRORS = {"fp32": 1e-5, "fp16": 5e-3, "int8": 5e-2}
STEPS = PRESETS["imagenet"]
CALLS = 7


def pictures(network, model, count, seed):
    """The network's input for seeded pixels."""
    values = {"x": networks_cudnn.example(network, count, seed)}
    return ByteInput.of(signature_of(model), STEPS).rounded(values, is_random=True)


def build(network, model, target, spec, folder):
    if (folder / "built").exists():
        return
    calibration = None
    if spec.precision == "int8":
        ranges = calibrate(model, HeldSamples(pictures(network, model, 8, seed=1)), Reporter())
        calibration = Calibration(ranges=ranges, method="minmax")
    build_engine(simplify(model), target, spec, folder, Reporter(), calibration, None, STEPS)
    (folder / "built").touch()


def measure(runner, values, expected, batch, batches):
    """Pictures a second on the device, with a call for each batch, and overlapped. Then the largest error."""
    one = runner.taken(values)["x"]
    # Each batch is the one before, moved on by a row, so that an answer to the wrong batch shows.
    many, answers = np.stack([np.roll(one, shift, 0) for shift in range(batches)]), {}

    def in_turn(arrays):
        answers["in turn"] = [runner.engine.run({"x": each})["y"] for each in arrays]

    def overlapped(arrays):
        answers["overlapped"] = runner.engine.run_batches({"x": arrays}, batches)["y"]

    times = [batches * median(runner.time({"x": one}, 50))]
    times += [median(time_each(call, many, 1 + CALLS)[1:]) for call in (in_turn, overlapped)]
    found = (np.roll(y, -shift, 0)[: len(expected)] for each in answers.values() for shift, y in enumerate(each))
    error = max(np.linalg.norm(y - expected) / np.linalg.norm(expected) for y in found)
    return [1000 * batch * batches / ms for ms in times], error


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", default=ROWS)
    parser.add_argument("--network", default="resnet50")
    parser.add_argument("--batches", type=int, default=32)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--only-build", action="store_true")
    arguments, is_right = parser.parse_args(), True
    network = getattr(networks_cudnn, arguments.network)
    model = networks_cudnn.Graph(network).model
    with tempfile.TemporaryDirectory() as scratch:
        for row in arguments.rows:
            name, precision, batch = row.split(":")
            target, values = target_named(name), pictures(network, model, int(batch), seed=0)
            expected = Reference(model).run({"x": values["x"][:2]})["y"]
            for kind in ("floats", "bytes"):
                spec = target.engine_spec(precision, int(batch)).changed(plain=True, byte_input=kind == "bytes")
                build(network, model, target, spec, folder := Path(arguments.keep or scratch, *row.split(":"), kind))
                if arguments.only_build:
                    continue
                with load_backend(target).open(folder, spec) as runner:
                    rates, error = measure(runner, values, expected, spec.batch, arguments.batches)
                    line = "{:,.0f} with no copies, {:,.0f} in turn, {:,.0f} overlapped".format(*rates)
                    print(f"{row} from {kind} on {runner.device_name}: {line} (error {error:.1e})", flush=True)
                is_right &= error <= LARGEST_ERRORS[precision]
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
