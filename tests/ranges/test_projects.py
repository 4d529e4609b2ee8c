"""Ranges from a network's file to its measurements, on the command line and from Python."""

import csv

import numpy as np
import pytest

from tests.ranges.networks import ENCODER, SEGMENTER, TAGGER, weights_for
from tests.support import workbench, write_network
from workbench import InputError, Workspace
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import Reference

LENGTHS = 3, 9, 40, 64, 1, 22


def written(folder, text):
    return write_network(folder / "net.onnx", text, weights_for(text), opset=18)


def tokens(length):
    return {"ids": np.random.default_rng(length).integers(0, 40, (1, length)), "mask": np.ones((1, length), np.int64)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("encoder")).joinpath("tokens").mkdir()
    for number, length in enumerate(LENGTHS):
        np.savez(folder / "tokens" / f"{number}.npz", **tokens(length))
    written(folder, ENCODER)
    return folder


@pytest.fixture(scope="module")
def encoder(folder):
    with Workspace() as workspace:
        workspace.set_source(folder / "net.onnx", {"ids": (1, "1:64")}).result()
        workspace.set_data(calibration=folder / "tokens").result()
        for target in ("c", "ort-cpu"):
            workspace.build(target).result()
        yield workspace


def test_a_range_reaches_the_inputs_that_share_its_axis(folder, tmp_path):
    project = tmp_path / "net.wbproj"
    text = workbench("new", folder / "net.onnx", "-o", project, "--shape", "ids=1x1:64").stdout
    assert "mask: int64, 1 × T=1:64" in text and "hidden: float32, 1 × T=1:64 × 32" in text
    # Four dense layers, and the two products of two heads.
    assert f"{(4 * 64 * 32 * 32 + 2 * 64 * 64 * 32) / 1000:.0f} k multiply-adds at 1 × 64" in text
    assert "mask: int64, N × T=2:32" in workbench("shape", project, "ids=batch,2:32").stdout
    assert workbench("check", project, "--target", "c").returncode == 0
    assert "which the vulkan target does not take" in workbench("check", project, "--target", "vulkan", status=1).stdout
    for shape, problem in [("1x9:3", "holds no size"), ("1x1:", "is not a shape"), ("1x1:99999999", "limit")]:
        assert problem in workbench("shape", project, f"ids={shape}", status=2).stderr

    assert "same size as an axis" in workbench("shape", project, "ids=1x1:8", "mask=1x1:9", status=2).stderr


def test_an_open_axis_is_kept_by_onnx_runtime_and_needs_a_range_in_generated_code(folder, workspace):
    workspace.set_source(folder / "net.onnx").result()
    assert workspace.check("ort-cpu").result() == ()
    (blocker,) = workspace.check("c").result()
    assert blocker.layer == "ids" and "can be a range" in blocker.reason
    with pytest.raises(InputError, match="such as 1:512"):
        workspace.set_shapes({"ids": (1, "1-64")}).result()
    name = workspace.build("ort-cpu").result().name
    assert [workspace.run(name, tokens(n)).result()["hidden"].shape for n in (5, 60)] == [(1, 5, 32), (1, 60, 32)]


@pytest.mark.parametrize("engine", ["c-fp32", "ort-cpu-fp32"])
def test_an_engine_runs_each_length_and_refuses_the_rest(encoder, folder, engine):
    reference = Reference(read_onnx(folder / "net.onnx"))
    for length in (1, 37, 64):
        found = encoder.run(engine, tokens(length)).result()
        np.testing.assert_allclose(found["hidden"], reference.run(tokens(length))["hidden"], atol=1e-5)
    with pytest.raises(InputError, match="65 along axis 1 of 'ids', where the network takes 1 to 64"):
        encoder.run(engine, tokens(65)).result()
    with pytest.raises(InputError, match="must agree"):
        encoder.run(engine, tokens(5) | {"mask": tokens(6)["mask"]}).result()


def test_validation_timing_and_their_charts_cover_several_sizes(encoder, tmp_path):
    encoder.validate().result()
    (engine,) = encoder.bench(["c-fp32"]).result()
    assert [point.size for point in engine.accuracy.by_size] == sorted(LENGTHS)
    assert max(point.value for point in engine.accuracy.by_size) == pytest.approx(engine.accuracy.largest_error, 1e-3)
    assert [point.size for point in engine.latency.by_size] == [1, 10, 25, 64]
    for chart, count in (("size-error", 2 * len(LENGTHS)), ("size-latency", 4)):
        with encoder.save_chart(chart, tmp_path / "chart.csv").result().open(encoding="utf-8-sig") as file:
            assert len([row["Length"] for row in csv.DictReader(file)]) == count


@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["c", "ort-cpu"])
def test_int8_is_calibrated_on_samples_of_differing_lengths(encoder, target):
    engine = encoder.build(target, "int8").result()
    found, expected = (encoder.run(name, tokens(13)).result()["hidden"] for name in (engine.name, "c-fp32"))
    assert "int8" in engine.build.outcome.ran_in and 0 < np.abs(found - expected).max() < 0.1


def test_predict_takes_sequences_from_arrays_and_tables(tmp_path, workspace):
    source, x = written(tmp_path, TAGGER), np.random.default_rng(0).normal(size=(21, 6)).astype(np.float32)
    workspace.set_source(source, {"x": ("batch", "2:20", 6)}).result()
    reference = Reference(read_onnx(source))
    np.savez(tmp_path / "listed.npz", x[:4], x[:20])
    np.savetxt(tmp_path / "steps.csv", x[:7], delimiter=",")
    np.savetxt(tmp_path / "rows.csv", x[:10].reshape(2, 30), delimiter=",")
    files = {"listed.npz": [x[:4], x[:20]], "steps.csv": [x[:7]], "rows.csv": [x[:5], x[5:10]]}
    for file, samples in files.items():
        for found, sample in zip(workspace.predict(tmp_path / file).result(), samples, strict=True):
            np.testing.assert_allclose(found.outputs["y"], reference.run({"x": sample[None]})["y"][0], atol=1e-5)
    np.save(tmp_path / "long.npy", x)
    with pytest.raises(InputError, match="takes 2 to 20"):
        workspace.predict(tmp_path / "long.npy").result()


@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["c", "ort-cpu"])
def test_a_network_of_pictures_is_told_its_real_limits_and_exported(tmp_path, workspace, target):
    workspace.set_source(written(tmp_path, SEGMENTER), {"image": ("batch", 3, "6:34", "8:48")}).result()
    workspace.set_data(preprocess="unit").result()
    engine = workspace.build(target).result()
    assert any("H=6:34" in note and "steps of 4" in note for note in engine.build.outcome.notes)
    test = workspace.export(engine.name, tmp_path / "bundle").result().self_test
    assert test.outcome == "passed" and "Preprocessing: a picture" in test.report
