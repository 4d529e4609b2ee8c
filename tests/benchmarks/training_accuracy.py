"""What training reaches with its defaults, measured on the exported fp32 engine and on samples that it never saw.

    python -m tests.benchmarks.training_accuracy DATA [head] [all] [digits] [shapes] [--seed N]

DATA holds `flowers/train`, `flowers/test`, `digits/validation`, `digits/calibration` and MATLAB's
`matlab/traffic_cnn_SeriesNetwork.mat`. A time is that of the whole `workbench train` command.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from tests.training.runs import drawn_shapes, segnet

_SIDE = 32


def command(*words):
    done = subprocess.run(
        [sys.executable, "-m", "workbench", *map(str, words), "--json"], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def trained(folder, network, data, *options):
    """The run, its seconds, and the bundle of its network."""
    project, bundle = folder / "net.wbproj", folder / "bundle"
    command("new", network, "-o", project)
    began = time.monotonic()
    run = command("train", project, "--data", data, "--device", "cpu", *options)
    seconds = time.monotonic() - began
    command("build", project, "--target", "ort-cpu", "--precision", "fp32")
    command("export", project, "-o", bundle)
    return run, seconds, project


def top1(project, test):
    command("data", project, "--validation", test)
    (engine,) = command("validate", project)["engines"]
    return f"{engine['top1']:.1f}% top-1"


def iou(project, test):
    names = sorted(path.name for path in (test / "images").iterdir())
    images, masks = (np.stack([Image.open(test / part / name) for name in names]) for part in ("images", "masks"))
    np.savez(test / "inputs.npz", image=images.transpose(0, 3, 1, 2).astype(np.float32) / 255)
    command("run", project, "--input", test / "inputs.npz", "-o", test / "outputs.npz")
    given = np.load(test / "outputs.npz")["scores"].argmax(1)
    each = [((given == n) & (masks == n)).sum() / ((given == n) | (masks == n)).sum() for n in range(3)]
    return f"IoU {np.mean(each):.3f} ({', '.join(f'{one:.3f}' for one in each)})"


def measure(row, data, folder, seed):
    if row == "shapes":
        network, samples = segnet(folder / "segnet.onnx", _SIDE), drawn_shapes(folder / "shapes", 200, _SIDE)
        run, seconds, project = trained(folder, network, samples, "--seed", seed)
        return run, seconds, iou(project, drawn_shapes(folder / "test", 100, _SIDE, seed=1))
    if row == "digits":
        network = data / "matlab" / "traffic_cnn_SeriesNetwork.mat"
        run, seconds, project = trained(folder, network, data / "digits" / "validation", "--seed", seed)
        return run, seconds, top1(project, data / "digits" / "calibration")
    samples = data / "flowers" / "train"
    run, seconds, project = trained(folder, "pretrained:resnet18", samples, "--layers", row, "--seed", seed)
    return run, seconds, top1(project, data / "flowers" / "test")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=["head", "all", "digits", "shapes"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for row in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            run, seconds, result = measure(row, arguments.data, Path(folder), arguments.seed)
        held_out = f"{run['score']:.3g} on {run['held_out_samples']} held out"
        print(f"{row}: {result}, in {seconds:.0f} s and {run['epochs']} epochs ({held_out})", flush=True)


if __name__ == "__main__":
    main()
