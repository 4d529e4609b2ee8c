"""What pruning ResNet-18 to half of its multiply-adds costs in accuracy, and gains in speed on the target `c`.

    python -m tests.benchmarks.pruning DATA [--trained P.wbproj] [--keep 0.5] [--folder FOLDER]

DATA holds `flowers/train` and `flowers/test`. Without `--trained`, all layers of `pretrained:resnet18` are first
trained on the flowers. Accuracy is that of the fp32 engines on the test photos, which neither run sees. The two engines
are timed by turns, on one thread. `--folder` keeps the projects, and a later call with it only measures them again.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from workbench import Workspace

_TURNS = 5


def trained(folder, data, given):
    with Workspace(given) as workspace:
        if given is None:
            workspace.set_source("pretrained:resnet18")
            workspace.train(data / "flowers" / "train", settings={"layers": "all"}).result()
        workspace.save(folder / "trained.wbproj")


def pruned(folder, keep):
    with Workspace(folder / "trained.wbproj") as workspace:
        workspace.save(folder / "pruning.wbproj")
        workspace.prune(keep).result()
        workspace.save(folder / "pruned.wbproj")


def top1(workspace, data):
    workspace.set_data(validation=data / "flowers" / "test").result()
    workspace.build("c", name="measured").result()
    workspace.validate("measured").result()
    return engine(workspace).accuracy.top1


def engine(workspace):
    return next(each for each in workspace.engines if each.name == "measured")


def milliseconds(workspace):
    workspace.bench("measured", threads=1).result()
    return engine(workspace).latency.p50_ms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trained", type=Path)
    parser.add_argument("--keep", type=float, default=0.5)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "trained.wbproj").exists():
            trained(folder, arguments.data, arguments.trained)
        if not (folder / "pruned.wbproj").exists():
            pruned(folder, arguments.keep)
        with Workspace(folder / "trained.wbproj") as before, Workspace(folder / "pruned.wbproj") as after:
            run = after.trainings[-1]
            share = run.facts["multiply_adds"] / run.facts["multiply_adds_before"]
            print(f"Kept {share:.1%} of the multiply-adds, and epoch {run.best_epoch} of {run.epochs}", end=" ")
            print(f"({run.seconds:.0f} s; held out, {run.score_before:.1f}% to {run.score:.1f}%)", flush=True)
            old, new = top1(before, arguments.data), top1(after, arguments.data)
            print(f"Top-1: {old:.1f}% to {new:.1f}%, which loses {old - new:.1f} points", flush=True)
            turns = [(milliseconds(before), milliseconds(after)) for _ in range(_TURNS)]
    slow, fast = map(statistics.median, zip(*turns, strict=True))
    print(f"On c: {slow:.2f} ms to {fast:.2f} ms, which is {slow / fast:.2f} times as fast")


if __name__ == "__main__":
    main()
