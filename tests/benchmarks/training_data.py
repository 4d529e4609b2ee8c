"""Pictures a second that training's loader decodes, beside a tuned PyTorch DataLoader on the same cores.

    python -m tests.benchmarks.training_data FOLDER [--side 224] [--batch 64]

FOLDER has a folder of JPEG files for each class. Both give shuffled, augmented, normalized float32 batches on the CPU.
The DataLoader has a persistent process for each core, and does with Pillow what torchvision's RandomResizedCrop,
ToTensor and Normalize do, with crops of the same share of the picture as ours. No network is trained.
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.signature import Signature
from workbench.network.tensors import TensorInfo
from workbench.training.data.batch_order import usable_cores
from workbench.training.data.loader import Loader
from workbench.training.data.records import TrainingData
from workbench.training.data.scanning import scan

STEPS, ROUNDS = PRESETS["imagenet"], 5


class Pictures(torch.utils.data.Dataset):
    def __init__(self, files, side):
        self.files, self.side = files, side
        self.mean, self.deviation = (torch.tensor(each).reshape(3, 1, 1) for each in (STEPS.mean, STEPS.deviation))

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        image = Image.open(self.files[index]).convert("RGB")
        size = round(min(image.size) * STEPS.crop_fraction / random.uniform(0.9, 1.15))
        left, top = (random.randint(0, each - size) for each in image.size)
        image = image.crop((left, top, left + size, top + size)).resize((self.side,) * 2, Image.Resampling.BILINEAR)
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous()
        return pixels.float().div_(255).sub_(self.mean).div_(self.deviation), 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--batch", type=int, default=64)
    given, cores = parser.parse_args(), usable_cores()
    signature = Signature(
        inputs=(TensorInfo(name="x", dtype="float32", shape=("n", 3, given.side, given.side)),),
        outputs=(TensorInfo(name="y", dtype="float32", shape=("n", 1000)),),
    )
    samples = scan(TrainingData(location=str(given.folder)), None, signature, STEPS, (), Reporter()).open()[0]
    files = [samples.place / samples.name_of(index) for index in range(samples.count)]
    peer = torch.utils.data.DataLoader(
        Pictures(files, given.side), given.batch, True, num_workers=cores, persistent_workers=True, prefetch_factor=4
    )
    options = {"shuffle": True, "augmentation": "auto"}
    with (
        Loader(samples, given.batch, processes=cores, **options) as forked,
        Loader(samples, given.batch, **options) as threads,
    ):
        ways = {
            "DataLoader": lambda _: sum(len(batch[0]) for batch in peer),
            "Ours, in processes": lambda epoch: sum(batch.total for batch in forked.epoch(epoch)),
            "Ours, in threads": lambda epoch: sum(batch.total for batch in threads.epoch(epoch)),
        }
        rates = {name: [] for name in ways}
        for epoch in range(ROUNDS + 1):  # In turns, and the first only warms up.
            for name, run in ways.items():
                began = time.perf_counter()
                rates[name].append(run(epoch) / (time.perf_counter() - began))
    usual = {name: np.median(found[1:]) for name, found in rates.items()}
    print(f"{samples.count} pictures, {cores} cores")
    for name, rate in usual.items():
        print(f"{name:20} {rate:7.0f} a second  {rate / usual['DataLoader']:.2f}×")


if __name__ == "__main__":
    main()
