"""int8 on ort-cpu and c beside fp32 and ONNX Runtime's `quantize_static`, in one run and on one thread.

    python -m tests.benchmarks.int8_cpu PHOTOS [--budget PERCENT] [--detector FILE.onnx] [--target TARGET]
        [--no-peers] [NETWORK...]

PHOTOS holds the folders `calibration` and `validation`. Our engines are built with no settings, and the peers' files go
through the same validation. The engines take turns, and a time is the median of the thread's processor time.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from math import nan
from pathlib import Path

from workbench import Workspace  # isort: skip

from onnxruntime import quantization

from workbench.data.loading import open_dataset
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Candidate, measure_accuracy
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import simplify
from workbench.network.serialization import write_onnx
from workbench.project.cache import Cache
from workbench.targets.c.runner import CRunner
from workbench.targets.host import cpu_name
from workbench.targets.ort_cpu.backend import OrtCpuRunner
from workbench.workspace.tasks.data import evaluation_of
from workbench.workspace.tasks.network import model_of

RUNNERS = {"ort-cpu": OrtCpuRunner, "c": CRunner}
TURNS = 61
PEERS = {
    "quantize_static, defaults": {},
    # Min-max, since its histogram methods hold every tensor of every photo in memory.
    "quantize_static, uint8, per channel, 7 bits": {
        "activation_type": quantization.QuantType.QUInt8,
        "per_channel": True,
        "reduce_range": True,
    },
}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._chunks = samples.chunks(1)

    def get_next(self):
        return next(self._chunks, (0, None))[1]


def ours(source, arguments, folder):
    """The recipe, and each engine's folder by its target and title."""
    is_detector = source == arguments.detector
    with Workspace() as workspace:
        workspace.set_source(source).result()
        workspace.save(folder / "project.wbproj")
        steps = {"mean": 127, "deviation": 128, "divisor": 1} if is_detector else {}
        photos = {purpose: arguments.photos / purpose for purpose in ("calibration", "validation")}
        workspace.set_data(**photos, steps=steps).result()
        engines = {}
        if arguments.budget:
            start = time.perf_counter()  # Nothing is calibrated yet, so this counts that too.
            job = workspace.build("ort-cpu", min_agreement=arguments.budget, options={"threads": 1})
            engine = job.result()
            print(*(f"  {line}" for line in job.log if line.startswith("Candidate")), sep="\n", flush=True)
            search, seconds = engine.build.search, time.perf_counter() - start
            print(
                f"  The search took {seconds:.0f} s and tried {search.tried}. It ends in {engine.build.outcome.ran_in}."
            )
            engines["ort-cpu", f"--min-agreement {arguments.budget:g}"] = engine
        for target, precision in product(arguments.target or RUNNERS, ("fp32", "int8")):
            job = workspace.build(target, precision)
            engines[target, precision] = engine = job.result()
            if precision == "int8":
                print(f"  {target}: {engine.build.outcome.ran_in}", flush=True)
                print(*(f"    {line}" for line in job.log if line.startswith("Candidate")), sep="\n", flush=True)
        cache = Cache.beside(workspace.path)
        return workspace.project.recipe, {title: cache.engine(engine.key) for title, engine in engines.items()}


def milliseconds(runners, inputs):
    """Each timed run follows one that fills the caches."""
    turns = {title: [] for title in runners}
    for _, (title, runner) in product(range(TURNS), runners.items()):
        runner.run(inputs)
        start = time.thread_time()
        runner.run(inputs)
        turns[title].append(1000 * (time.thread_time() - start))
    return {title: statistics.median(times) for title, times in turns.items()}


def peers(model, data, folder):
    write_onnx(simplify(model), folder / "folded.onnx")
    for number, (title, settings) in enumerate(PEERS.items()):
        (engine := folder / f"peer{number}").mkdir()
        (engine / "engine.json").write_text('{"threads": 1}')
        reader = Reader(open_dataset(data.calibration, signature_of(model), data.preprocessing))
        quantization.quantize_static(folder / "folded.onnx", engine / "model.onnx", reader, **settings)
        yield ("ort-cpu", title), engine


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("networks", nargs="*", default=["resnet18", "resnet50", "mobilenetv3-small", "efficientnet-b0"])
    parser.add_argument("--budget", type=float)
    parser.add_argument("--detector", help="UltraFace, or another that takes (pixel - 127) / 128")
    parser.add_argument("--target", action="append", choices=RUNNERS)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_intermixed_args()
    print(cpu_name())
    for source in [arguments.detector] if arguments.detector else [f"pretrained:{n}" for n in arguments.networks]:
        print(source, flush=True)
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            recipe, folders = ours(source, arguments, Path(scratch))
            model = model_of(recipe.network, Reporter())
            folders |= {} if arguments.no_peers else dict(peers(model, recipe.data, Path(scratch)))
            runners = {key: stack.enter_context(RUNNERS[key[0]](folder, 1)) for key, folder in folders.items()}
            evaluation = evaluation_of(recipe.data, signature_of(model))
            lowered = {key: Candidate(runner, 1) for key, runner in runners.items() if key[1] != "fp32"}
            found = measure_accuracy(model, list(lowered.values()), evaluation, Reporter())
            times = milliseconds(runners, evaluation.samples.read(0, 1))
        accuracies = dict(zip(lowered, found, strict=True))
        for (target, title), spent in times.items():
            accuracy = accuracies.get((target, title))
            words = accuracy.agreement_in_words if accuracy else ""
            if accuracy and accuracy.boxes:
                words += f", {accuracy.boxes.kept} of {accuracy.boxes.reference} boxes kept"
            ratio = spent / times.get((target, "fp32"), nan)
            print(f"  {target:8} {title:46} {spent:7.2f} ms  {ratio:.2f}  {words}", flush=True)


if __name__ == "__main__":
    main()
