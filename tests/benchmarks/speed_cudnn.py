"""The `cudnn` target beside a hand-fused PyTorch CUDA graph and `torch.compile`, on one GPU, in one run.

    python -m tests.benchmarks.speed_cudnn [--rows resnet50:int8:32 ...] [--no-peers] [--builds] [--keep FOLDER]
        [--against FOLDER]

It needs PyTorch with CUDA, torchvision and transformers. All get the same seeded weights, and every output is checked
against fp32. The peers run in fp16 (the policy in fp32) from an input in that type and in NHWC; ours starts from
float32 in NCHW, and ends in float32. Each row compiles in a process of its own. They then take turns on the GPU to tune
and to time.

To see what a change costs, run it with `--no-peers --keep FOLDER` in a checkout from before the change, and then here
with `--against FOLDER`. Each row's earlier engine then takes turns with the new one, which may be 3% slower at most.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import torch

from tests.benchmarks import exported_cudnn
from tests.benchmarks.gpu_timing import as_graph, median_milliseconds, on_gpu, relative_error
from tests.benchmarks.peers_cudnn import Described
from tests.samples import HeldSamples
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.passes.simplify import simplify
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.formats import QUANTIZED
from workbench.precision.settings import Calibration
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.cudnn.spec import TARGET
from workbench_resources.cudnn.engine import Engine

# Each with the least speed over the faster peer that passes.
ROWS = {
    "resnet50:fp16:1": 1.15,
    "resnet50:fp16:32": 1.15,
    "resnet50:int8:32": 1.3,
    **{f"{name}:fp16:{batch}": 1.0 for name in ("alexnet", "segnet", "vit_base") for batch in (1, 32)},
    "policy:fp32:1": 1.5,
    "lstm:fp16:1": 2.0,
    **{f"{name}:fp16:32": 1.8 for name in ("efficientnet_b0", "convnext_tiny", "swin_t")},
    "yolov8s:fp16:1": 1.9,
    "yolov8s:fp16:16": 1.7,
    "bert_base:fp16:1": 1.6,
    "bert_base:fp16:32": 1.6,
    "vit_exported:fp8:32": 1.7,
    "vit_exported:int8:32": 1.5,
    "resnet50:fp16:1:8.0": 1.5,
    "resnet50:int8:32:8.0": 1.5,
}
# These take a picture as bytes, and have no peer. Each with the least images a second that pass on an H200.
FROM_BYTES = {"resnet50:int8:256": 95_000}
LARGEST_SLOWDOWN = 1.03
LARGEST_ERRORS = {"fp32": 1e-5, "tf32": 5e-3, "fp16": 5e-3, "bf16": 4e-2, "int8": 5e-2, "fp64": 1e-5}
# A value in fp8 is off by up to a sixteenth, and the roundings of many layers add up as noise does.
LARGEST_ERRORS["fp8"] = 0.1
PICTURE = PRESETS["imagenet"]


class Turns(Reporter):
    """Holds a build back when it comes to the GPU, until all rows are compiled and no other is using it."""

    def __init__(self, everyone, gpu, stack):
        self.everyone, self.gpu, self.stack, self.has_turn, self.lines = everyone, gpu, stack, False, []
        self.compiling = []

    def log(self, line):
        self.lines.append(line)

    def progress(self, message, done=0, total=0):
        if message.startswith(("Choosing a kernel", "Timing")):
            self.wait()

    def wait(self):
        if not self.has_turn:
            self.has_turn = True
            wait(self.compiling)
            self.everyone.wait()
            self.stack.enter_context(self.gpu)


def build(network, precision, batch, folder, reporter, capability="auto", from_bytes=False):
    calibration = None
    if precision in QUANTIZED:
        samples = HeldSamples({"x": network.example(8, seed=1)})
        calibration = Calibration(ranges=calibrate(network.model, samples, Reporter()), method="minmax")
    spec = TARGET.engine_spec(precision, batch, "cuda:0", compute_capability=capability)
    spec = spec.changed(plain=True, byte_input=from_bytes)
    build_engine(simplify(network.model), TARGET, spec, folder, reporter, calibration, preprocessing=PICTURE)
    return spec


def compare(row, with_peers, folder, earlier, turns):
    name, precision, batch, *capability = row.split(":")
    network = exported_cudnn.Exported(name, int(batch)) if name in exported_cudnn.NETWORKS else Described(name)
    sample, from_bytes = network.example(int(batch)), row in FROM_BYTES
    sample, floats = as_picture(sample) if from_bytes else (sample, sample)
    with_peers = with_peers and not from_bytes
    x = torch.from_numpy(floats).cuda()
    x = x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x
    reference = network.plain(torch.float32)
    expected = reference(x).cpu().numpy()
    mistaken = relative_error(reference(x.roll(1, 0 if len(x) > 1 else 1)).cpu().numpy(), expected)
    dtype = torch.float32 if precision == "fp32" else torch.float16
    x = x.to(dtype) if x.is_floating_point() else x
    peers = {}
    if with_peers:
        peers["hand-fused"] = network.hand_fused(dtype)
        peers["torch.compile"] = network.compiled(dtype)
    # The peers compile on a thread of their own, since PyTorch keeps each thread's first choice of cuDNN kernels.
    with ThreadPoolExecutor(1) as thread:
        turns.compiling = [thread.submit(torch.no_grad()(forward), x) for forward in peers.values()]
        spec = build(network, precision, int(batch), folder, turns, *capability, from_bytes=from_bytes)
    for job in turns.compiling:
        job.result()

    turns.wait()
    torch.backends.cudnn.benchmark = True
    graphs = {title: as_graph(forward, x) for title, forward in peers.items()}
    with load_backend(TARGET).open(folder, spec) as runner, ExitStack() as stack:
        engines = [runner.engine, *([stack.enter_context(closing(Engine(earlier)))] if earlier else [])]
        for engine in engines:
            engine.run({"x": sample})
        # What is checked is what the timed runs leave, here and in the peers' outputs.
        results = [on_gpu(runner.engine.output_address(0), expected.shape), *(y for _, y in graphs.values())]
        for result in results:
            result.fill_(float("nan"))
        times = median_milliseconds([*(e.launch for e in engines), *(graph.replay for graph, _ in graphs.values())])
        ours, before, theirs = times[0], times[len(engines) - 1], times[len(engines) :]
        error, *errors = (relative_error(result.float().cpu().numpy(), expected) for result in results)
        steps = [f"{step.microseconds}\t{step.kernel}\t{step.layers}" for step in runner.engine.step_times()]
    (folder / "log.txt").write_text("\n".join([*turns.lines, *steps, ""]), encoding="utf-8")
    # Where rounding changes which pixel a pooling picks, as in SegNet, no fp16 engine comes close to fp32.
    rounding = relative_error(network.plain(dtype)(x).float().cpu().numpy(), expected)
    allowed = max(LARGEST_ERRORS[precision], 1.25 * rounding if name == "segnet" else 0)
    is_right = all(each <= allowed for each in (error, *errors)) and allowed < mistaken / 2
    speed = min(theirs, default=float("nan")) / ours
    line = f"{row}: ours {ours:.4f} ms (error {error:.1e}, of mixed-up inputs {mistaken:.1e})"
    line += "".join(f", {title} {ms:.4f} ms ({e:.1e})" for title, ms, e in zip(graphs, theirs, errors, strict=True))
    rate = 1000 * int(batch) / ours
    line += f", {rate:,.0f} images a second" * from_bytes
    line += f", {speed:.2f}x" * with_peers + f", earlier {before:.4f} ms ({ours / before - 1:+.1%})" * bool(earlier)
    print(line + " WRONG" * (not is_right), flush=True)
    is_fast = not speed < ROWS.get(row, 0) and (rate >= FROM_BYTES.get(row, 0) or "H200" not in runner.device_name)
    return is_right and is_fast and ours <= LARGEST_SLOWDOWN * before


def as_picture(floats):
    """The nearest bytes in NHWC, and the floats that those stand for."""
    mean, deviation = np.float32(PICTURE.mean), np.float32(PICTURE.deviation)
    pixels = np.rint((floats.transpose(0, 2, 3, 1) * deviation + mean) * 255).clip(0, 255).astype(np.uint8, order="C")
    return pixels, np.ascontiguousarray(((pixels / np.float32(255) - mean) / deviation).transpose(0, 3, 1, 2))


def run_row(row, with_peers, folder, against, everyone, gpu):
    name = row.replace(":", "_")
    earlier = against / name if against and (against / name).is_dir() else None
    torch.backends.cudnn.allow_tf32 = False
    with ExitStack() as stack, torch.no_grad():
        turns = Turns(everyone, gpu, stack)
        try:
            return compare(row, with_peers, folder / name, earlier, turns)
        except Exception:
            print(f"{row}: {traceback.format_exc()}", flush=True)
            return False
        finally:
            turns.wait()
            torch.cuda.empty_cache()


def time_builds(folder):
    network = Described("resnet50")
    for state in ("empty", "filled"):
        started = time.monotonic()
        build(network, "fp16", 32, folder / state, Reporter())
        print(f"ResNet-50 builds in {time.monotonic() - started:.0f} s with its caches {state}", flush=True)
    (folder / "cache" / "cudnn" / "tuning.txt").unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--rows", nargs="+", default=[*ROWS, *FROM_BYTES], metavar="NETWORK:PRECISION:BATCH[:CAPABILITY]"
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--builds", action="store_true", help="first time a build with empty and with filled caches")
    parser.add_argument("--keep", type=Path, help="a folder for the engines, their reports and their tuning logs")
    parser.add_argument("--against", type=Path, help="a folder that --keep has filled, in any checkout")
    arguments = parser.parse_args()
    if arguments.against and not any(arguments.against.glob("*/engine.json")):
        parser.error(f"{arguments.against} holds no engines. Fill it with --keep first.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    rows, spawn = arguments.rows, multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, spawn.Manager() as shared:
        if arguments.builds:
            os.environ["WORKBENCH_CACHE"] = str(Path(scratch, "cache"))
            time_builds(Path(scratch))
        folders = arguments.keep or Path(scratch), arguments.against
        common = not arguments.no_peers, *folders, shared.Barrier(len(rows)), shared.Lock()
        with ProcessPoolExecutor(len(rows), spawn) as pool:
            jobs = [pool.submit(run_row, row, *common) for row in rows]
        return 0 if all(job.result() for job in jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
