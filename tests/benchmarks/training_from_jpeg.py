"""Training ResNet-50 in fp16 from JPEG files, over PyTorch with a tuned DataLoader on the same cores.

    python -m tests.benchmarks.training_from_jpeg [--device cuda:0] [--batch 128] [--files 4096]
    python -m tests.benchmarks.training_from_jpeg --device cpu --precision fp32 --batch 2 --size 64 --steps 1 --files 20

The files are drawn here, at ImageNet's usual 500×375 and about its size on disk. Both sides crop, resize and mirror
each picture at random, and the workbench also varies its brightness and contrast. The peer has worker processes,
decodes at a reduced size where that is enough, sends bytes through pinned memory, normalizes on the device, and trains
with channels-last tensors and fused AdamW. Its number of workers is the best of three. The second command only checks
that the benchmark works.
"""

import math
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler

from tests.benchmarks.networks_training import exported, network_named
from tests.benchmarks.training_gpu import LONG_RUN, Stopwatch, parser_of, run_peer, run_workbench
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.training.data.batch_order import usable_cores
from workbench.training.data.loader import Loader
from workbench.training.data.records import TrainingData
from workbench.training.data.scanning import scan
from workbench.training.devices.hardware import device_name, open_device

CLASSES, WIDTH, HEIGHT = 4, 500, 375
STEPS = PRESETS["imagenet"]


def draw(folder, number):
    generator = np.random.default_rng(number)
    blocks = Image.fromarray(generator.integers(0, 256, (12, 16, 3), np.uint8))
    smooth = np.asarray(blocks.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))
    path = folder / f"class{number % CLASSES}" / f"{number}.jpg"
    path.parent.mkdir(exist_ok=True)
    noisy = (smooth + generator.normal(0, 20, smooth.shape)).clip(0, 255)
    Image.fromarray(noisy.astype(np.uint8)).save(path, quality=90)
    return path


class Pictures(torch.utils.data.Dataset):
    def __init__(self, paths, size):
        self.paths, self.size = paths, size

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with Image.open(self.paths[index]) as image:
            share = random.uniform(0.5, 1)
            image.draft("RGB", (math.ceil(self.size / share),) * 2)
            side = share * min(image.size)
            left, top = (random.uniform(0, length - side) for length in image.size)
            crop = image.resize((self.size, self.size), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
        if random.random() < 0.5:
            crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return torch.from_numpy(np.array(crop)), index % CLASSES


def peer_batches(paths, device, workers, arguments):
    pictures = Pictures(paths, arguments.size)
    loader = DataLoader(
        pictures,
        arguments.batch,
        # One long epoch, so that the workers never pause between two.
        sampler=RandomSampler(pictures, replacement=True, num_samples=LONG_RUN),
        num_workers=workers,
        pin_memory=device.type == "cuda",
    )
    mean, deviation = (255 * torch.tensor(each, device=device).view(3, 1, 1) for each in (STEPS.mean, STEPS.deviation))
    for pixels, labels in loader:
        pixels = pixels.to(device, non_blocking=True).permute(0, 3, 1, 2)
        yield pixels.float().sub_(mean).div_(deviation), labels.to(device, non_blocking=True)


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--files", type=int, default=4096)
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--workers", type=int, nargs="+", help="the peer's numbers of workers to try")
    parser.add_argument("--only-short", action="store_true", help="leave out the long run, which compiles")
    # Enough that the batches which the peer's workers hold in advance are a small part of a round.
    parser.set_defaults(steps=100)
    arguments = parser.parse_args()
    device, cores, size = open_device(arguments.device), usable_cores(), arguments.size
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(cores) as pool:
            paths = list(pool.map(lambda number: draw(Path(folder), number), range(arguments.files)))
        kilobytes = sum(path.stat().st_size for path in paths) / len(paths) / 1000
        print(f"On {device_name(device)} with {cores} cores, from {len(paths)} files of {kilobytes:.0f} kB")
        module, peers = network_named("resnet50", size, CLASSES), {}
        for workers in arguments.workers or sorted({max(cores // 2, 1), max(cores - 1, 1), cores}):
            watch = Stopwatch(peer_batches(paths, device, workers, arguments), device, arguments.steps)
            run_peer(module, arguments.precision, watch, is_tuned=True)
            watch.batches.close()
            peers[workers] = watch.steps_per_second * arguments.batch
            print(f"DataLoader with {workers} workers: {peers[workers]:.4g} pictures/s {watch.spread}", flush=True)
        model = exported(module, size)
        training, _ = scan(TrainingData(location=folder), None, signature_of(model), STEPS, (), Reporter()).open()
        for title, planned in (("A short run", 500), ("A long run", LONG_RUN))[: 2 - arguments.only_short]:
            with Loader(training, arguments.batch, device=device, shuffle=True, augmentation="photos") as loader:
                batches = (batch for epoch in count() for batch in loader.epoch(epoch))
                held_out, watch = next(batches), Stopwatch(batches, device, arguments.steps)
                rate = run_workbench(model, arguments.precision, watch, held_out, planned).steps_per_second
            rate *= held_out.total
            print(f"{title}: {rate:.4g} pictures/s {watch.spread}, {rate / max(peers.values()):.2f}x", flush=True)


if __name__ == "__main__":
    main()
