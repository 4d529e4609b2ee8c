"""The MEX function, built and called in GNU Octave."""

import shutil

import numpy as np
import pytest

from tests.bundle.helpers import (
    IMAGE_NETWORK,
    IMAGE_WEIGHTS,
    answer_of,
    cmake,
    engine_of,
    flip_a_byte,
    octave,
    run,
    vendor_root,
)
from workbench.data.preprocessing import PRESETS

pytestmark = pytest.mark.skipif(not shutil.which("mkoctfile"), reason="needs GNU Octave with mkoctfile")


def built(engine, folder, **facts):
    engine.export(folder / "exported", form="mex", package="net", **facts)
    if engine.target.name != "c":
        cmake(folder / "exported")
    assert "Self-test passed." in run("octave-cli", "-qf", "--eval", "build_mex", cwd=folder / "exported")
    return (folder / "exported").rename(folder / "another place")


def test_its_source_compiles_without_the_bundle_on_the_include_path(tmp_path):
    """Octave adds -I. and MATLAB does not."""
    engine_of(tmp_path, IMAGE_NETWORK, IMAGE_WEIGHTS).export(bundle := tmp_path / "bundle", form="mex", package="net")
    headers = run("mkoctfile", "-p", "OCTINCLUDEDIR", cwd=bundle).strip()
    assert run("cc", "-fsyntax-only", "-isystem", headers, "net_mex.c", cwd=bundle) == ""


@pytest.mark.parametrize("target", ["c", "ort-cpu"])
def test_images_are_height_by_width_by_channels_by_samples(tmp_path, target):
    if target == "ort-cpu":
        vendor_root("ONNXRUNTIME_ROOT")
    options = {"weights": "file", "instructions": "portable", "threads": 2} if target == "c" else {}
    engine = engine_of(tmp_path, IMAGE_NETWORK, IMAGE_WEIGHTS, target, batch=2, **options)
    steps = PRESETS["imagenet"].edited({"order": "bgr"})
    bundle = built(engine, tmp_path, preprocessing=steps)
    images = np.random.default_rng(0).standard_normal((5, 7, 3, 3))
    photo = np.random.default_rng(1).integers(0, 256, (5, 7, 3), np.uint8)
    script = """addpath('another place'); [maps, scores] = net(images); one = net(single(images(:, :, :, 2)));
        clear net; seen = net(photo);
        faults = char({refusal(@() net(permute(images, [2 1 3 4]))), refusal(@() net()), refusal(@() net('text')), ...
                       refusal(@() net(images * 1i)), refusal(@() net([]))})"""
    left = octave(tmp_path, script, images=images, photo=photo)

    expected = answer_of(engine, {"image": images.transpose(3, 2, 0, 1).astype(np.float32)})
    np.testing.assert_allclose(left["maps"], expected["map"].transpose(2, 3, 1, 0), atol=1e-5)
    np.testing.assert_allclose(left["scores"], expected["scores"].T, atol=1e-5)
    np.testing.assert_array_equal(left["one"], left["maps"][..., 1])
    assert (left["maps"].dtype, left["one"].dtype) == (np.float64, np.float32)
    prepared = ((photo[..., ::-1] / 255 - steps.mean) / steps.deviation).astype(np.float32).transpose(2, 0, 1)
    expected = answer_of(engine, {"image": prepared[None]})["map"][0]
    np.testing.assert_allclose(left["seen"], expected.transpose(1, 2, 0), atol=1e-4)
    assert [fault.strip().removeprefix("net: ") for fault in left["faults"]] == [
        "The input 'image' is 7x5x3x3, and must be 5x7x3xN.",
        "The network takes 1 input(s) and gives 2 output(s).",
        "The input 'image' must be a full array of real numbers, and is a char.",
        "The input 'image' must be a full array of real numbers, and is a complex double.",
        "The input 'image' is 0x0, and must be 5x7x3xN.",
    ]
    flip_a_byte(bundle / ("weights.bin" if target == "c" else "model.onnx"))
    assert " it again" in run("octave-cli", "-qf", "--eval", "test_mex", cwd=bundle, status=1)


def test_an_agent_takes_columns_a_row_halves_and_whole_numbers(tmp_path):
    text = """g (float16[N,3] observation, int32[N] gear) => (float16[N,3] same, float[N,2] action, int64[N] best) {
        same = Identity(observation)
        wide = Cast<to=1>(observation)
        product = MatMul(wide, w)
        gears = Cast<to=1>(gear)
        column = Unsqueeze(gears, one)
        action = Mul(product, column)
        best = ArgMax<axis=1, keepdims=0>(action)
    }"""
    weights = {"w": np.array([[1.0, 0], [0, 1], [0, 1]]), "one": np.array([1])}
    bundle = built(engine_of(tmp_path, text, weights, "c", instructions="portable"), tmp_path)
    # Ties between halves, subnormals, and the edge of the range.
    hard = np.array([[1 + 2.0**-11, 1 + 3 * 2.0**-11, 2.0**-25], [3e-8, -6.1e-5, 65519], [0.1, -0.0, 2047.5]])
    script = """[~, action, best] = net([1 2 3], 2); same = net(hard, [1 1 1]);
        faults = char({refusal(@() net([1 2 3], 0.5)), refusal(@() net(hard, [1 1]))})"""
    left = octave(bundle, script, hard=hard)
    assert (left["action"].tolist(), left["best"].tolist(), left["best"].dtype) == ([[2], [10]], [[1]], np.int64)
    np.testing.assert_array_equal(left["same"], hard.astype(np.float16))
    assert "cannot hold 0.5" in left["faults"][0] and "different numbers of samples: 3 and 2" in left["faults"][1]


@pytest.mark.sweep(1)
@pytest.mark.parametrize("shape", [(3, 4), (3, 4, 2), (3,)])
def test_a_network_with_no_batch_keeps_its_axes(tmp_path, shape):
    text = f"g (float[{','.join(map(str, shape))}] x) => (float s, float[{','.join(map(str, shape))}] y) {{"
    text += " s = ReduceSum<keepdims=0>(x) y = Add(x, w) }"
    offsets = np.arange(np.prod(shape), dtype=float).reshape(shape)
    bundle = built(engine_of(tmp_path, text, {"w": offsets}, "c", instructions="portable"), tmp_path)
    left = octave(bundle, "[s, y] = net(x)", x=offsets * 100)
    assert (left["s"].item(), left["y"].squeeze().tolist()) == (offsets.sum() * 100, (offsets * 101).tolist())
