"""The last layers of detectors on `c`, beside ONNX Runtime's CPU provider: one thread, in turns, with equal outputs.

python -m tests.benchmarks.detection_c [NAME...] [--steps]
"""

import argparse
import os
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort

from tests.benchmarks.peer_c import Peer, in_turns
from tests.compiler.networks import Net, assert_close
from tests.targets.c.helpers import Built
from workbench.base.formatting import duration
from workbench.network.reference.evaluator import Reference
from workbench.repair.apply import apply_edit
from workbench.repair.edits import AddSuppression, Cut
from workbench.targets.backend import MODEL_FILE
from workbench.targets.c.instructions import instructions_named
from workbench.targets.host import cpu_name
from workbench_resources.bundle.boxes import Layout

BOXES, CLASSES, KEPT = 8400, 80, 300


def scores(*shape):
    """Most are near 0, as a detector's are."""
    return (1 / (1 + np.exp(np.random.default_rng(0).normal(7, 2, shape)))).astype(np.float32)


def top_k(length):
    net = Net()
    best, places = net.several("TopK", 2, net.input("x", [length]), [KEPT])
    return net.finish(net.Concat(best, net.Cast(places, to=onnx.TensorProto.FLOAT), axis=1)), {"x": scores(1, length)}


def yolov10_head():
    """The best 300 of 8,400 boxes by their best class, and then the best 300 of those boxes' 24,000 scores."""
    net = Net()
    boxes, by_class = net.split(net.Transpose(net.input("x", [4 + CLASSES, BOXES]), perm=[0, 2, 1]), [4, CLASSES], 2)

    def rows(table, places, width):
        return net.GatherElements(table, net.Tile(net.Unsqueeze(places, [-1]), [1, 1, width]), axis=1)

    _, places = net.several("TopK", 2, net.ReduceMax(by_class, axes=[-1], keepdims=0), [KEPT])
    best, cells = net.several("TopK", 2, net.Flatten(rows(by_class, places, CLASSES)), [KEPT])
    found = rows(rows(boxes, places, 4), net.Div(cells, CLASSES), 4)
    labels = net.Cast(net.Mod(cells, CLASSES), to=onnx.TensorProto.FLOAT)
    result = net.Concat(found, net.Unsqueeze(best, [-1]), net.Unsqueeze(labels, [-1]), axis=-1)
    return net.finish(result), {"x": scores(1, 4 + CLASSES, BOXES)}


def suppression():
    """Up to 300 boxes of each class, from those that score over 0.25."""
    net, random = Net(), np.random.default_rng(1)
    boxes, by_class = net.input("boxes", [BOXES, 4]), net.input("scores", [CLASSES, BOXES])
    kept = net.NonMaxSuppression(boxes, by_class, [KEPT], [0.45], [0.25], center_point_box=1)
    sized = np.concatenate([random.uniform(0, 640, (1, BOXES, 2)), random.uniform(20, 300, (1, BOXES, 2))], -1)
    return net.finish(kept), {"boxes": sized.astype(np.float32), "scores": scores(1, CLASSES, BOXES)}


def added_suppression():
    """What `workbench suppress` adds to YOLOv8: the best 100 boxes that survive, however low they score."""
    net, x = Net(), scores(1, 4 + CLASSES, BOXES)
    x[0, :4] = np.random.default_rng(1).uniform([0, 0, 20, 20], [640, 640, 300, 300], (BOXES, 4)).T
    model = net.finish(net.Identity(net.input("x", [4 + CLASSES, BOXES])))
    layout = Layout("yolo", model.graph.outputs[0].name, end=4 + CLASSES)
    model = apply_edit(model, AddSuppression(layout=asdict(layout), min_score=0.25, overlap=0.45))
    return apply_edit(model, Cut(outputs=("found_boxes",))), {"x": x}


NETWORKS = {"top-300-of-8400": partial(top_k, BOXES), "top-300-of-24000": partial(top_k, KEPT * CLASSES)}
NETWORKS |= {"yolov10-head": yolov10_head, "suppression": suppression, "added-suppression": added_suppression}


def compare(name, shows_steps, folder):
    model, inputs = NETWORKS[name]()
    with Built(model, folder).open() as runner:
        assert_close(runner.run(inputs), Reference(model).run(inputs), 1e-6)
        ours, theirs = in_turns(runner, [Peer(folder / MODEL_FILE, inputs, 1)], inputs)
        print(f"{name}: {duration(ours)} against {duration(theirs)}, {theirs / ours:.2f}×")
        for step in runner.profile(inputs, 9) if shows_steps else ():
            print(f"  {duration(step.ms):>9}  {step.name:24} {', '.join(step.layers)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NETWORKS))
    parser.add_argument("--steps", action="store_true", help="also time each step")
    arguments = parser.parse_args()
    print(f"{cpu_name()}, {instructions_named('auto').title}, ONNX Runtime {ort.__version__}")
    for name in arguments.names or NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, arguments.steps, Path(folder))


if __name__ == "__main__":
    main()
