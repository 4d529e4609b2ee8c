"""Networks made by other people, from the file to a verified bundle. `--whole-sweeps` takes all."""

import numpy as np
import pytest

from tests.codegen.networks import assert_close
from tests.support import real_file
from tests.workspace.test_real_networks import RUNNABLE, SHAPES
from workbench.network.tensors import random_inputs

# Control flow, and a decision forest.
REFUSED = {
    "onnx/quantized_lstm_scan.onnx": "Scan",
    "onnx/silero_vad_if_lstm.onnx": "If",
    "onnx/unit_loop.onnx": "Loop",
    "onnx/xgboost_trees.onnx": "TreeEnsembleClassifier",
}


@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", RUNNABLE.split())
def test_it_builds_and_matches_onnx_runtime(workspace, tmp_path, name):
    workspace.set_source(real_file(name), SHAPES.get(name)).result()
    blockers = workspace.repair("c").result().blockers
    if name in REFUSED:
        assert REFUSED[name] in {finding.op for finding in blockers}
        return
    assert blockers == ()
    inputs = random_inputs(workspace.inspect().result().inputs, 1)
    ours, theirs = (workspace.build(target).result().name for target in ("c", "ort-cpu"))
    expected = workspace.run(theirs, inputs).result()
    is_half = any(array.dtype == np.float16 for array in expected.values())
    assert_close(workspace.run(ours, inputs).result(), expected, 2e-3 if is_half else 1e-4)
