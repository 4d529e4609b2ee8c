"""How far `workbench estimate` is from the `cudnn` target on this machine's GPU.

    python -m tests.benchmarks.estimate_error [--rows alexnet:fp16 ...] [--save FILE] [--load FILE]
    python -m tests.benchmarks.estimate_error --fit

The estimate's constants are fitted to ResNet-50 alone, so the rows here are other networks. Each row compiles in a
process of its own, and they take turns on the GPU. `--load` judges times that were saved, and needs no GPU:
estimate_times.json has those of an H200.
"""

import argparse
import json
import math
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import median

from scipy.optimize import least_squares

from tests.benchmarks import networks_cudnn
from tests.samples import HeldSamples
from workbench.explain.cost_model import estimate
from workbench.explain.counting import count_work
from workbench.explain.gpus import all_gpus, gpu_named, gpu_reported_as
from workbench.explain.kernel_times import FITTED, KernelEfficiency
from workbench.jobs.reporter import Reporter
from workbench.network.passes.simplify import simplify
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.settings import Calibration
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.cudnn.spec import TARGET

BATCHES = (1, 32)
ROWS = [
    *(f"alexnet:{precision}" for precision in ("fp64", "fp32", "tf32", "fp16", "bf16", "int8")),
    *(f"mobilenet:{precision}" for precision in ("fp64", "fp32", "tf32", "fp16", "int8")),
    *(f"vit_base:{precision}" for precision in ("fp32", "tf32", "fp16", "int8")),
    "segnet:fp16",
    "segnet:int8",
    "policy:fp32",
]
# ResNet-50 on an H200, from speed_cudnn: by precision and the capability compiled for, at each of BATCHES.
FITTED_TO = {
    ("fp32", "9.0"): (1.54, 8.56),
    ("tf32", "9.0"): (0.415, 1.85),
    ("fp16", "9.0"): (0.144, 0.718),
    ("int8", "9.0"): (0.126, 0.486),
    ("fp16", "8.0"): (0.248, None),
    ("int8", "8.0"): (0.219, 0.741),
}


class Turn(Reporter):
    """Holds a build back when it comes to the GPU, until no other is using it."""

    def __init__(self, gpu, stack):
        self.gpu, self.stack, self.has_turn = gpu, stack, False

    def progress(self, message, done=0, total=0):
        if message == "Compiling with nvcc" and done == total and not self.has_turn:
            self.has_turn = True
            self.stack.enter_context(self.gpu)


def measure(row, gpu):
    name, precision = row.split(":")
    network = getattr(networks_cudnn, name)
    model, calibration = networks_cudnn.Graph(network).model, None
    if precision == "int8":
        samples = HeldSamples({"x": networks_cudnn.example(network, 4)})
        calibration = Calibration(ranges=calibrate(model, samples, Reporter()), method="minmax")
    spec = TARGET.engine_spec(precision, BATCHES[0], "cuda:0", batches=",".join(map(str, BATCHES)))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        build_engine(simplify(model), TARGET, spec, folder, Turn(gpu, stack), calibration)
        with load_backend(TARGET).open(folder, spec) as runner:
            times = {batch: median(runner.rehearse(batch, 20)[5:]) for batch in BATCHES}
            common = {"device": runner.device_name, "network": name, "precision": precision}
    return [common | {"batch": batch, "ms": ms} for batch, ms in times.items()]


def measure_all(rows, save):
    spawn, found = multiprocessing.get_context("spawn"), []
    with spawn.Manager() as shared, ProcessPoolExecutor(len(rows), spawn) as pool:
        gpu = shared.Lock()
        jobs = {pool.submit(measure, row, gpu): row for row in rows}
        for job in as_completed(jobs):
            if job.exception():
                print(f"{jobs[job]} failed: {job.exception()}", flush=True)
                continue
            found += job.result()
            if save:
                save.write_text(json.dumps(found, indent=1))
    return found


@cache
def workload_of(name):
    return count_work(networks_cudnn.Graph(getattr(networks_cudnn, name)).model)


def estimated(name, gpu, precision, batch, kernels=FITTED):
    return estimate(workload_of(name), batch, [gpu], kernels).of(gpu.name, precision).ms


def judge(timings):
    factors = []
    for row in sorted(timings, key=lambda row: (row["network"], row["precision"], row["batch"])):
        gpu = gpu_reported_as(row["device"], all_gpus())
        if gpu is None:
            raise SystemExit(f"The table has no {row['device']}. Add it with `workbench gpus --add`.")
        ms = estimated(row["network"], gpu, row["precision"], row["batch"])
        factors.append(max(ms / row["ms"], row["ms"] / ms))
        print(
            f"{gpu.name}, {row['network']}, {row['precision']}, batch {row['batch']}: measured {row['ms']:.4g} ms, "
            f"estimated {ms:.4g} ms, {ms / row['ms']:.2f} of it"
        )
    within = ", ".join(f"{sum(factor <= limit for factor in factors)} within {limit}x" for limit in (1.25, 1.5, 2))
    print(f"Of {len(factors)}: {within}. The median is off by {median(factors):.2f}x, the worst by {max(factors):.2f}x")


def fit():
    h200 = gpu_named("H200", all_gpus())

    def errors(logarithms):
        kernels = KernelEfficiency(*map(math.exp, logarithms))
        return [
            math.log(estimated("resnet50", h200.changed(capability=capability), precision, batch, kernels) / ms)
            for (precision, capability), times in FITTED_TO.items()
            for batch, ms in zip(BATCHES, times, strict=True)
            if ms
        ]

    best = least_squares(errors, [math.log(start) for start in (0.5, 0.005, 0.002, 2048, 0.5)])
    print(KernelEfficiency(*map(math.exp, best.x)))
    print("Estimated over measured:", *(f"{math.exp(error):.2f}" for error in best.fun))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", nargs="+", default=ROWS, metavar="NETWORK:PRECISION")
    parser.add_argument("--save", type=Path, help="a file for the measured times")
    parser.add_argument("--load", type=Path, help="such a file, to judge in place of measuring")
    parser.add_argument("--fit", action="store_true", help="find the estimate's constants")
    arguments = parser.parse_args()
    if arguments.fit:
        fit()
    else:
        judge(json.loads(arguments.load.read_text()) if arguments.load else measure_all(arguments.rows, arguments.save))


if __name__ == "__main__":
    main()
