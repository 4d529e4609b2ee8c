"""Training steps a second, over hand-written eager PyTorch, in each precision.

    python -m tests.benchmarks.training_gpu [--rows resnet50:fp16 alexnet:fp64 ...] [--device cuda:0] [--batch 128]
    python -m tests.benchmarks.training_gpu --device cpu --batch 2 --size 64 --steps 1 --rows alexnet:fp32

The weights are random, and one batch stays on the device. The workbench's side is its own training loop, on the peer's
module exported to ONNX, with its gradient clipping and its bookkeeping. It is timed as a short run, which replays a
CUDA graph, and on tensor cores also as a long one, which compiles.

There are two peers, both eager and both with cuDNN's benchmark mode. The plain one has PyTorch's default layout and
AdamW. The tuned one has fused AdamW, and channels-last tensors in tf32, fp16 and bf16. The second command only checks
that the benchmark works.
"""

import argparse
import gc
import time
from contextlib import suppress
from copy import deepcopy
from functools import cache
from itertools import repeat
from statistics import median

import numpy as np
import torch

from tests.benchmarks.networks_training import exported, network_named
from workbench.explain.cost_model import estimate
from workbench.explain.counting import count_work
from workbench.explain.gpus import all_gpus, gpu_reported_as
from workbench.jobs.reporter import Reporter
from workbench.training.data.loader import Batch
from workbench.training.devices.accelerator import Accelerator
from workbench.training.devices.hardware import device_name, missing_support, open_device
from workbench.training.devices.precisions import POLICIES
from workbench.training.loop import Loop
from workbench.training.module.network import TrainableNetwork
from workbench.training.objectives import Classification, Scores
from workbench.training.settings import TrainingSettings
from workbench.training.student import Student

ROWS = [f"{network}:{precision}" for network in ("resnet50", "alexnet") for precision in POLICIES]
ROUNDS, RATE, LONG_RUN = 3, 1e-4, 10**7
FEWEST_STEPS, ROUND_S = 3, 0.3
ON_TENSOR_CORES = ("tf32", "fp16", "bf16")


class Timed(Exception):
    """Ends a run once enough of it has been timed."""


class Stopwatch:
    """Hands out batches without end, and times the steps that take them."""

    def __init__(self, batches, device, steps):
        self.batches, self.device, self.timed_steps, self.rounds = batches, device, steps, []
        # By then, a run has compiled and has captured its CUDA graph.
        self.warm_steps = 10 if device.type == "cuda" else 1

    def __iter__(self):
        self.warming_s = yield from self._round(self.warm_steps)
        if self.timed_steps is None:
            step_s = yield from self._round(1)
            self.timed_steps = max(round(ROUND_S / step_s), FEWEST_STEPS)
        for _ in range(ROUNDS):
            self.rounds.append((yield from self._round(self.timed_steps)))
        raise Timed

    def _round(self, steps):
        began = self._now()
        for _ in range(steps):
            yield next(self.batches)
        return self._now() - began

    def _now(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()

    @property
    def steps_per_second(self):
        return self.timed_steps / median(self.rounds)

    @property
    def spread(self):
        return f"±{(max(self.rounds) - min(self.rounds)) / 2 / median(self.rounds):.1%}"


class Epoch:
    def __init__(self, batches, steps):
        self.batches, self.steps = batches, steps

    def epoch(self, epoch=0, start=0):
        return iter(self.batches)


class Notes(Reporter):
    def log(self, line):
        print(f"  {line}", flush=True)


def run_workbench(model, precision, watch, held_out, planned_steps):
    accelerator = Accelerator(watch.device, POLICIES[precision], reporter=Notes())
    network = accelerator.place(TrainableNetwork(model, logits=True))
    student = Student(network, network.to_onnx, network.choose_layers("all"))
    settings = TrainingSettings(epochs=1, learning_rate=RATE, patience=0, precision=precision)
    epochs = Epoch(watch, planned_steps), Epoch([held_out], 1)
    with suppress(Timed):
        Loop(student, Classification(Scores()), accelerator, *epochs, settings, Reporter()).run()
    return released(watch)


def run_peer(module, precision, watch, is_tuned):
    module = deepcopy(module)
    device, half = watch.device, {"fp16": torch.float16, "bf16": torch.bfloat16}.get(precision)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if is_tuned and precision in ON_TENSOR_CORES else torch.contiguous_format
    dtype = torch.float64 if precision == "fp64" else torch.float32
    module.to(device, dtype, memory_format=layout).train()
    optimizer = torch.optim.AdamW(module.parameters(), lr=RATE, fused=True if is_tuned else None)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")
    with suppress(Timed):
        for images, labels in watch:
            optimizer.zero_grad()
            with torch.autocast(device.type, half, enabled=half is not None):
                loss = torch.nn.functional.cross_entropy(module(images.to(dtype, memory_format=layout)), labels)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    assert loss.isfinite()
    return released(watch)


def released(watch):
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
    return watch


def check_same_network(module, model, images):
    """The two sides must have the same weights to train, and give the same scores."""
    ours = TrainableNetwork(model)
    assert sum(each.numel() for each in ours.parameters()) == sum(each.numel() for each in module.parameters())
    with torch.no_grad():
        expected = module.eval()(images)
        assert (ours(images)[0] - expected).norm() < 1e-4 * expected.norm()


def estimate_of(model, precision, device, batch, short):
    """What `estimate --training` says, over the time of a short run's step."""
    if device.type != "cuda" or (gpu := gpu_reported_as(device_name(device), all_gpus())) is None:
        return ""
    ms = estimate(count_work(model), batch, [gpu], training=True).of(gpu.name, precision).ms
    return f"; estimated {ms:.3g} ms, {ms * short.steps_per_second / 1000:.2f} of the short run's"


@cache
def both_networks(name, size):
    module = network_named(name, size)
    check_same_network(module, model := exported(module, size), torch.randn(2, 3, size, size))
    return module, model


def measure(name, precision, device, arguments):
    module, model = both_networks(name, size := arguments.size)
    images = torch.randn(arguments.batch, 3, size, size, device=device)
    labels = torch.randint(1000, (len(images),), device=device)
    batch = Batch({"x": images}, labels, np.arange(len(images)), len(images))

    def watch_of(batch):
        return Stopwatch(repeat(batch), device, arguments.steps)

    def show(title, watch, more=""):
        print(f"{name}, {precision}, {title}: {1000 / watch.steps_per_second:.3g} ms {watch.spread}{more}", flush=True)

    def over_peers(watch):
        over_plain, over_tuned = (watch.steps_per_second / peer.steps_per_second for peer in (plain, tuned))
        return f", {over_plain:.2f}x the plain peer and {over_tuned:.2f}x the tuned, after {watch.warming_s:.0f} s"

    show("plain peer", plain := run_peer(module, precision, watch_of((images, labels)), is_tuned=False))
    show("tuned peer", tuned := run_peer(module, precision, watch_of((images, labels)), is_tuned=True))
    short = run_workbench(model, precision, watch_of(batch), batch, 200)
    show("a short run", short, over_peers(short) + estimate_of(model, precision, device, arguments.batch, short))
    if precision in arguments.long:
        show("a long run", long := run_workbench(model, precision, watch_of(batch), batch, LONG_RUN), over_peers(long))


def parser_of(description):
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--size", type=int, default=224, help="the side of the network's input")
    parser.add_argument("--steps", type=int, help=f"in each of {ROUNDS} timed rounds")
    return parser


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--rows", nargs="+", default=ROWS, choices=ROWS, metavar="NETWORK:PRECISION")
    parser.add_argument(
        "--long", nargs="*", default=ON_TENSOR_CORES, choices=ON_TENSOR_CORES, help="the precisions with a long run"
    )
    arguments = parser.parse_args()
    device = open_device(arguments.device)
    print(f"On {device_name(device)}, with PyTorch {torch.__version__} and a batch of {arguments.batch}")
    for name, precision in (row.split(":") for row in arguments.rows):
        if problem := missing_support(device, POLICIES[precision]):
            print(f"{name}, {precision}: {problem}")
        else:
            measure(name, precision, device, arguments)


if __name__ == "__main__":
    main()
