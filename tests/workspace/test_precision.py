"""Calibration files, pins and budgets, through real workers: from Python, then on the command line."""

import shutil

import numpy as np
import pytest

from tests.precision.helpers import calibrated
from tests.support import workbench, write_network
from workbench import InputError, Workspace
from workbench.data.preprocessing import PRESETS
from workbench.network.importers.onnx_file import read_onnx
from workbench.precision.calibration.calibrate import describe
from workbench.workspace.operations import build

RANDOM = np.random.default_rng(0)
TEXT = "g (float[N,8] x) => (float[N,4] y) { [one] a = Gemm(x, w) r = Relu(a) [two] s = Gemm(r, v) y = Softmax(s) }"
WEIGHTS = {"w": RANDOM.normal(size=(8, 8)), "v": RANDOM.normal(size=(8, 4))}
X = RANDOM.normal(size=(300, 8))


@pytest.fixture
def project(tmp_path):
    np.savetxt(tmp_path / "calibration.csv", X[:100], delimiter=",")
    np.save(tmp_path / "validation.npy", X[100:])
    with Workspace() as workspace:
        workspace.set_source(write_network(tmp_path / "net.onnx", TEXT, WEIGHTS))
        workspace.set_data(calibration=tmp_path / "calibration.csv", validation=tmp_path / "validation.npy").result()
        workspace.save(tmp_path / "p.wbproj")
        yield workspace


def test_a_file_takes_the_place_of_data_and_follows_the_weights(project, tmp_path):
    first = project.calibrate().result()
    (tmp_path / "calibration.csv").rename(tmp_path / "away.csv")
    assert project.calibrate("minmax").result().ranges == first.ranges  # With nothing left to run the network on.
    built = project.build("ort-cpu", "int8").result()
    project.save_calibration(tmp_path / "c.json").result()

    project.remove_data("calibration")
    project.load_calibration(tmp_path / "c.json")
    again = project.build("ort-cpu", "int8").result()
    one, other = (tmp_path / "p.wbcache" / "engines" / engine.key / "model.onnx" for engine in (built, again))
    assert (one != other, one.read_bytes() == other.read_bytes()) == (True, True)
    with pytest.raises(InputError, match="will not be written over"):
        project.save_calibration(tmp_path / "c.json").result()

    write_network(tmp_path / "net.onnx", TEXT, WEIGHTS | {"w": WEIGHTS["w"] * 10})
    with pytest.raises(InputError, match="Other weights in one"):
        project.rebuild().result()
    project.set_data(calibration=tmp_path / "away.csv")
    assert project.calibrate().result().ranges[1].limits["minmax"] == pytest.approx(
        np.multiply(first.ranges[1].limits["minmax"], 10)
    )


def test_bad_samples_are_skipped_only_on_the_users_word(project, tmp_path):
    spoilt = X[:100].copy()
    spoilt[7, 2] = np.inf
    np.save(path := tmp_path / "spoilt.npy", spoilt * 100)
    with pytest.raises(InputError, match=r"1 sample .* cannot be used:\n  row 7 holds inf or NaN for 'x'"):
        project.set_data(calibration=path).result()
    job = project.set_data(calibration=path, skip_bad=True)
    assert (job.result().calibration.count, "The ranges disagree" in job.warnings[1]) == (99, True)
    spoilt[9] = np.nan
    np.save(path, spoilt)
    with pytest.raises(InputError, match=r"1 sample .*\n  row 9 "):
        project.calibrate().result()


def test_a_budget_on_the_command_line(project, tmp_path):
    path = project.path
    missed = workbench("build", path, "--target", "ort-cpu", "--precision", "int8", "--max-error", "1e-9", status=1)
    assert "No engine in int8 meets the budget" in missed.stderr
    offer = missed.stderr.partition("Build the closest with ")[2].partition(". ")[0].split()
    (engine,) = workbench("build", path, "--target", "ort-cpu", "--precision", "int8", *offer, "--json")["engines"]
    worst = workbench("effects", path, "--json")["layers"][0]["layer"]
    assert [item["layer"] for item in engine["kept"]] == [worst]
    assert engine["search"]["largest_error"] <= float(offer[1])

    shutil.rmtree(tmp_path / "p.wbcache" / "engines")
    (found,) = workbench("validate", path, "--gallery", tmp_path / "changed.html", "--json")["engines"]
    assert found["outputs"][0]["largest"] == engine["search"]["largest_error"]
    assert (tmp_path / "changed.html").read_text().count("<figure>") == found["changed_count"]
    assert workbench("pin", path, "tw*", "--to", "fp32", "--json")["pins"] == {"two": "fp32"}
    with Workspace(path) as workspace:
        assert workspace.engines[0].state == "stale"


def test_a_budget_that_the_samples_cannot_show_is_not_called_met(project, tmp_path):
    np.save(tmp_path / "few.npy", X[100:130])
    workbench("data", project.path, "--validation", tmp_path / "few.npy")
    order = ("build", project.path, "--target", "ort-cpu", "--precision", "int8", "--min-agreement", "99.9")
    assert "needs at least 271 samples" in " ".join(workbench(*order, status=1).stderr.split())


def test_what_another_release_found_is_searched_for_again(project, monkeypatch):
    def candidates_tried():
        (job := project.rebuild()).result()
        return sum("the budget" in line for line in job.log)

    project.build("ort-cpu", "int8", max_error=1).result()
    shutil.rmtree(project.path.with_suffix(".wbcache") / "engines")
    assert candidates_tried() == 0
    monkeypatch.setattr(build, "generator_revision", lambda target: "another")
    assert candidates_tried() > 0


def test_a_file_gives_its_preprocessing_or_is_refused_for_another(workspace, tmp_path):
    text = "g (float[N,3,4,4] x) => (float[N,2,4,4] y) { y = Conv(x, w) }"
    source = write_network(tmp_path / "net.onnx", text, {"w": RANDOM.normal(size=(2, 3, 1, 1))})
    model = read_onnx(source)
    ranges = calibrated(model, RANDOM.uniform(-1, 1, (4, 3, 4, 4))).ranges
    (path := tmp_path / "c.json").write_bytes(
        describe(model, ranges, samples=4, preprocessing=PRESETS["signed"]).as_json()
    )
    workspace.set_source(source)
    workspace.load_calibration(path).result()
    assert workspace.project.recipe.data.preprocessing == PRESETS["signed"]
    workspace.load_calibration(None)
    workspace.set_data(preprocess="imagenet")
    with pytest.raises(InputError, match=r"preprocessed otherwise.*\n.*The file: .*subtract 0.5"):
        workspace.load_calibration(path).result()
    assert workspace.project.recipe.data.calibration_file is None


def test_a_recurrent_network_is_not_compiled_for_a_guessed_length(workspace, tmp_path):
    text = "g (float[T,1,2] x) => (float[T,1,1,3] y) { y = RNN<hidden_size=3>(x, w, r) }"
    workspace.set_source(write_network(tmp_path / "n.onnx", text, {"w": np.ones((1, 3, 2)), "r": np.ones((1, 3, 3))}))
    with pytest.raises(InputError, match=r"sequences of one length.*\n.*workbench shape PROJECT x="):
        workspace.build("c").result()


def test_bad_budgets_and_pins_change_nothing(project):
    before = project.project
    for job, message in (
        (project.build("ort-cpu", min_agreement=101), "less than or equal to 100"),
        (project.build("ort-cpu", "fp32", min_agreement=99), "fp32 is none"),
        (project.pin("onee", "fp32"), "Did you mean 'one'"),
        (project.pin("one", "int4"), "Choose from: fp32, fp16, bf16, int8"),
        (project.set_judging({"answers": "box"}), "cannot take answers=box"),
        (project.save_calibration("c.txt"), "End it in .json or .mat"),
    ):
        with pytest.raises(InputError, match=message):
            job.result()
    assert project.project == before
