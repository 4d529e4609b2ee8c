"""MiniLM over a range of lengths on `c`, beside an engine that was built for each length alone, on one thread.

    python -m tests.benchmarks.ranges_c [--source model.onnx] [--lengths 1,2,4] [--longest 256] [--turns 15]

With no source it downloads Xenova/all-MiniLM-L6-v2. The engines are built with no settings but one thread. At each
length they take turns with ONNX Runtime, which runs the file as it is. A time is the median of the thread's processor
time for a call from Python, and the ratio is the median of each turn's own. The difference is the largest from the
other two outputs.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from tests.targets.engines import build  # isort: skip

import numpy as np
import onnxruntime

from workbench.network.batch_axis.row_mixing import mark_sizes_and_rows
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.shapes.inference import set_input_shape
from workbench.targets.host import cpu_name
from workbench.targets.registry import target_named

MODEL = "Xenova/all-MiniLM-L6-v2"
LENGTHS = "1,2,3,4,7,8,13,16,32,50,64,128,200,256"
TURN_SECONDS = 0.03


def opened(source, length, folder):
    model = read_onnx(source)
    for name in inputs_of(1):
        set_input_shape(model, name, (1, length))
    mark_sizes_and_rows(model)
    return build(model, target_named("c"), Path(folder), threads=1).open()


def inputs_of(length):
    ids = np.random.default_rng(length).integers(1000, 30000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def seconds(run, inputs, runs):
    run(inputs)  # The others have had the cache since its last turn.
    start = time.thread_time()
    for _ in range(runs):
        run(inputs)
    return (time.thread_time() - start) / runs


def compare(engines, length, turns):
    inputs = inputs_of(length)
    (ranged,), (alone,), (reference,) = (run(inputs).values() for run in engines)
    error = max(np.abs(ranged - other).max() for other in (alone, reference))
    runs = max(1, round(TURN_SECONDS / seconds(engines[0], inputs, 1)))
    rows = [[seconds(run, inputs, runs) for run in engines] for _ in range(turns)]
    times = "".join(f"{statistics.median(own) * 1000:14.2f}" for own in zip(*rows, strict=True))
    print(f"{length:6}{times}{statistics.median(row[0] / row[1] for row in rows):8.2f}{error:12.1e}", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--source", type=Path)
    parser.add_argument("--lengths", default=LENGTHS)
    parser.add_argument("--longest", type=int, default=256)
    parser.add_argument("--turns", type=int, default=15)
    arguments = parser.parse_args()
    if (source := arguments.source) is None:
        from huggingface_hub import hf_hub_download

        source = Path(hf_hub_download(MODEL, "onnx/model.onnx")).resolve()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    print(f"On {cpu_name()}, over 1 to {arguments.longest} tokens, in ms")
    print(f"{'Tokens':>6}{'Range':>14}{'Alone':>14}{'ONNX Runtime':>14}{'Ratio':>8}{'Difference':>12}", flush=True)
    with tempfile.TemporaryDirectory() as folder, opened(source, f"1:{arguments.longest}", folder) as ranged:
        for length in map(int, arguments.lengths.split(",")):
            with tempfile.TemporaryDirectory() as own, opened(source, length, own) as alone:
                engines = ranged.run, alone.run, lambda inputs: dict(enumerate(session.run(None, inputs)))
                compare(engines, length, arguments.turns)


if __name__ == "__main__":
    main()
