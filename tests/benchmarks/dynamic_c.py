"""A dynamically quantized file on `c`, beside its peers on that file: one thread, in turns, with the outputs compared.

python -m tests.benchmarks.dynamic_c FILE [--tokens 32] [--steps]

FILE is a text encoder whose inputs are [batch, tokens], such as onnx/model_quantized.onnx of Xenova/all-MiniLM-L6-v2.
The peers are ONNX Runtime and, if it is installed, OpenVINO. Install that with `--no-deps`, which leaves out its
telemetry. Such a network magnifies each tie that is rounded the other way, so outputs are compared by their cosine.
"""

import argparse
import importlib.util
import os
import tempfile
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

from tests.benchmarks.peer_c import Peer, in_turns
from workbench import Workspace
from workbench.base.formatting import duration
from workbench.targets.c.instructions import instructions_named
from workbench.targets.c.runner import CRunner
from workbench.targets.host import cpu_name

LEAST_COSINE = 0.99


class OpenVino:
    def __init__(self, path, inputs):
        import openvino

        core = openvino.Core()
        model = core.read_model(path)
        model.reshape({name: list(array.shape) for name, array in inputs.items()})
        settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        self._request = core.compile_model(model, "CPU", settings).create_infer_request()
        self.run(inputs)

    def repeat(self, runs):
        for _ in range(runs):
            self._request.infer(share_outputs=True)

    def run(self, inputs):
        return self._request.infer(inputs)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--steps", action="store_true", help="also time each kind of step")
    arguments = parser.parse_args()
    shape = (1, arguments.tokens)
    with Workspace() as workspace, tempfile.TemporaryDirectory() as folder:
        workspace.set_source(arguments.file).result()
        names = [each.name for each in workspace.signature().result().inputs]
        workspace.set_shapes(dict.fromkeys(names, shape)).result()
        workspace.save_network(fixed := Path(folder) / "fixed.onnx").result()
        engine = workspace.build("c").result()
        tokens = np.random.default_rng(0).integers(1000, 20000, shape)
        inputs = {name: tokens if "input_ids" in name else np.full(shape, int("mask" in name)) for name in names}
        peers = {"ONNX Runtime": Peer(fixed, inputs)}
        peers |= {"OpenVINO": OpenVino(fixed, inputs)} if importlib.util.find_spec("openvino") else {}
        with CRunner(workspace._state.cache.engine(engine.key)) as runner:
            ours, *theirs = in_turns(runner, list(peers.values()), inputs)
            actual = next(iter(runner.run(inputs).values())).ravel()
            print(f"{cpu_name()}, {instructions_named('auto').title}: c takes {duration(ours)}")
            for (title, peer), ms in zip(peers.items(), theirs, strict=True):
                expected = peer.run(inputs).ravel()
                cosine = actual @ expected / np.linalg.norm(actual) / np.linalg.norm(expected)
                print(f"{title} takes {duration(ms)}, so c is {ms / ours:.2f}× as fast. The cosine is {cosine:.5f}")
                assert cosine > LEAST_COSINE
            kinds = Counter()
            for step in runner.profile(inputs, 9) if arguments.steps else ():
                kinds[
                    step.name, step.precision, step.layers[-1].rpartition("layer.")[2][2:] if step.layers else ""
                ] += step.ms
            for kind, ms in kinds.most_common(25):
                print(f"  {duration(ms):>9}  {', '.join(kind)}")


if __name__ == "__main__":
    main()
