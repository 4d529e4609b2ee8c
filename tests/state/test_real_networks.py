"""Streaming audio networks, from their files to bundles, against ONNX Runtime with the state fed back by hand."""

import runpy

import numpy as np
import onnxruntime
import pytest

from tests.support import real_file

FRAMES = 200


def by_hand(path, name, frames, ties, constants):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    shapes = {x.name: [size if isinstance(size, int) else 1 for size in x.shape] for x in session.get_inputs()}
    held = {tie.input: np.zeros(shapes[tie.input], np.float32) for tie in ties}
    for frame in frames:
        outputs = session.run(None, {name: frame, **held, **constants})
        outputs = dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))
        held = {tie.input: outputs.pop(tie.output) for tie in ties}
        yield next(iter(outputs.values()))


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["ort-cpu", "c", pytest.param("cudnn", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("file", "name", "shape", "constants"),
    [("silero_vad_if_lstm", "input", (1, 576), {"sr": np.array(16000)}), ("gtcrn_gru", "mix", (1, 257, 1, 2), {})],
)
def test_a_bundle_streams_200_frames(workspace, tmp_path, target, file, name, shape, constants):
    workspace.set_source(path := real_file(f"onnx/{file}.onnx")).result()
    if constants:
        workspace.set_constants(constants).result()
        workspace.set_shapes({name: ("batch", *shape[1:])}).result()
    workspace.set_state(ties := workspace.suggested_ties().result()).result()
    workspace.export(workspace.build(target, "fp32").result().name, tmp_path / "bundle").result()
    loudness = np.abs(np.sin(np.arange(FRAMES) / 9)).reshape(-1, *[1] * len(shape))
    frames = (np.random.default_rng(0).normal(size=(FRAMES, *shape)) * loudness / 3).astype(np.float32)
    expected = np.stack(list(by_hand(path, name, frames, ties, constants)))
    network = runpy.run_path(str(tmp_path / "bundle" / "run.py"))["Network"]()
    for _ in range(2):
        found = np.stack([next(iter(network.predict({name: frame}).values())) for frame in frames])
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
        network.reset()
