"""int8 on ort-cpu beside ONNX Runtime's `quantize_static`, in one run and on one thread.

    python -m tests.benchmarks.int8_cpu PHOTOS [--budget PERCENT] [--detector FILE.onnx] [--no-peers] [NETWORK...]

PHOTOS holds the folders `calibration` and `validation`. The peers' files go through the workbench's own validation and
timing, as candidates of the same examination.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from workbench import Workspace  # isort: skip

from onnxruntime import quantization

from workbench.data.loading import open_dataset
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Candidate, measure_accuracy
from workbench.measure.latency import Contender, measure_latency
from workbench.network.graph import signature_of
from workbench.network.onnx_file import write_onnx
from workbench.network.simplify import simplify
from workbench.project.cache import Cache
from workbench.targets.host import cpu_name
from workbench.targets.ort_cpu.backend import OrtCpuRunner
from workbench.workspace.tasks.data import examination_of
from workbench.workspace.tasks.network import model_of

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
    """The recipe, and each engine's folder by its title."""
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
            engines[f"--min-agreement {arguments.budget:g}"] = engine
        for precision in ("int8", "fp32"):
            engines = {precision: workspace.build("ort-cpu", precision).result()} | engines
        cache = Cache.beside(workspace.path)
        return workspace.project.recipe, {title: cache.engine(engine.key) for title, engine in engines.items()}


def peers(model, data, folder):
    write_onnx(simplify(model), folder / "folded.onnx")
    for number, (title, settings) in enumerate(PEERS.items()):
        (engine := folder / f"peer{number}").mkdir()
        (engine / "engine.json").write_text('{"threads": 1}')
        reader = Reader(open_dataset(data.calibration, signature_of(model), data.preprocessing))
        quantization.quantize_static(folder / "folded.onnx", engine / "model.onnx", reader, **settings)
        yield title, engine


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("networks", nargs="*", default=["resnet18", "resnet50"])
    parser.add_argument("--budget", type=float)
    parser.add_argument("--detector", help="UltraFace, or another that takes (pixel - 127) / 128")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_intermixed_args()
    print(cpu_name())
    for source in [arguments.detector] if arguments.detector else [f"pretrained:{n}" for n in arguments.networks]:
        print(source, flush=True)
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            recipe, folders = ours(source, arguments, Path(scratch))
            model = model_of(recipe.network, Reporter())
            folders |= {} if arguments.no_peers else dict(peers(model, recipe.data, Path(scratch)))
            runners = [stack.enter_context(OrtCpuRunner(folder, 1)) for folder in folders.values()]
            examination = examination_of(recipe.data, signature_of(model))
            found = measure_accuracy(model, [Candidate(runner, 1) for runner in runners[1:]], examination, Reporter())
            times = measure_latency(
                [Contender(each, examination.samples.read(0, 1), 1) for each in runners], Reporter()
            )
        for title, accuracy, latency in zip(folders, [None, *found], times, strict=True):
            boxes = (
                f", {accuracy.boxes.kept} of {accuracy.boxes.reference} boxes kept"
                if accuracy and accuracy.boxes
                else ""
            )
            agreement = accuracy.agreement_in_words if accuracy else ""
            ratio = latency.p50_ms / times[0].p50_ms
            print(f"  {title:46} {latency.p50_ms:7.2f} ms  {ratio:.2f}  {agreement}{boxes}", flush=True)


if __name__ == "__main__":
    main()
