"""A training as a part of the project. One run, through the command and a real worker, serves most of these."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.support import FIXTURES, workbench, workers, write_network
from tests.training.forks import forks_with_pytorch  # noqa: F401
from tests.training.runs import classifier, colours
from workbench import Cancelled, InputError, WorkbenchError, Workspace
from workbench.base.files import sha256_of
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import Reference
from workbench.network.serialization import write_onnx
from workbench.network.source import Source
from workbench.project.recipe import WorkingNetwork
from workbench.repair.edits import SetShape
from workbench.workspace.tasks.build import _network_to_build
from workbench.workspace.tasks.network import edited, read_source
from workbench.workspace.tasks.training import require_torch

NAMES = ("blue", "green", "red")
CASES = []


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """It has an edit, recorded outputs, a pin and an engine from before its training."""
    folder = tmp_path_factory.mktemp("trained")
    network, data = classifier(folder / "net.onnx"), colours(folder / "colours")
    source, image = network.read_bytes(), np.random.default_rng(0).random((2, 3, 8, 8), np.float32)
    np.savez(folder / "recorded.npz", image=image, **Reference(read_onnx(network)).run({"image": image}))
    with Workspace() as workspace:
        workspace.set_source(network)
        workspace.rename("scores", "shares")
        workspace.set_recording(folder / "recorded.npz").result()
        workspace.pin("second", "fp32")
        workspace.build("ort-cpu", name="e").result()
        workspace.save(folder / "net.wbproj")
    answer = workbench("train", folder / "net.wbproj", "--data", data, "--epochs", 10, "--device", "cpu", "--json")
    assert network.read_bytes() == source
    return folder, answer


@pytest.fixture
def project(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "copy") / "net.wbproj"


def case(function):
    """One more thing to check on a copy of the trained project. Each needs workers of its own."""
    CASES.append(function)
    return function


def width_of(workspace):
    return workspace.inspect().result().outputs[0].shape[1]


def test_the_command_leaves_one_file_named_by_its_content_and_the_run_on_record(original):
    folder, answer = original
    assert (answer["classes"], answer["top1"], answer["epochs"], answer["stale"]) == (list(NAMES), 100, 10, ["e"])
    assert answer["samples_per_second"] > 0
    stored = json.loads((folder / "net.wbproj").read_text())
    (stage,), (result,) = stored["recipe"]["network"]["stages"], stored["results"]["trainings"]
    (file,) = (folder / "net.wbstages").iterdir()
    assert stage["file"]["location"] == f"net.wbstages/{stage['file']['sha256'][:16]}.onnx"
    assert (len(result["run"]["curves"]), result["request"]["data"]["location"]) == (10, "colours")
    assert str(folder) not in json.dumps(stored["recipe"]) + json.dumps(result)
    onnx.checker.check_model(file, full_check=True)


@case
def the_engine_is_judged_on_the_held_out_samples_and_its_bundle_names_the_classes(project, tmp_path):
    with Workspace(project) as workspace:
        recipe = workspace.project.recipe
        assert (recipe.data.calibration.count, recipe.data.validation.count) == (36, 9)
        assert (recipe.pins, workspace.recorded) == ({"second": "fp32"}, None)
        assert [each.evidence.verdict for each in workspace.edits] == ["same"]
        workspace.rebuild().result()
        workspace.export("e", tmp_path / "bundle").result()
        assert workspace.engines[0].accuracy.top1 == 100
        (cell, *_) = workspace.trainings[0].confusion
        assert {each.class_name for each in workspace.training_samples(1, cell.samples).result()} == {"blue"}
    content = b"".join(path.read_bytes() for path in (tmp_path / "bundle").rglob("*") if path.is_file())
    assert b"green" in content
    assert b"trained_on" not in content


@case
def samples_that_were_trained_on_stay_out_of_validation_wherever_they_are(project, tmp_path):
    mixed = colours(tmp_path / "mixed", each=2, seed=5)
    for file in project.parent.glob("colours/*/*.png"):
        shutil.copy(file, mixed / file.parent.name / f"copy of {file.name}")
    with Workspace(project) as workspace:
        held_out = workspace.project.recipe.data.validation.left_out
        again = workspace.set_data(calibration=project.parent / "colours").result()
        assert (again.calibration.count, again.validation.left_out) == (36, held_out)
        workspace.remove_data("calibration")
        assert workspace.set_data(validation=mixed).result().validation.count == 9 + 6


def test_training_goes_on_after_pictures_are_added_and_an_edit_is_made(project, tmp_path):
    data = project.parent / "colours"
    for file in colours(tmp_path / "more", each=5, seed=3).glob("*/*.png"):
        file.rename(data / file.parent.name / f"0 {file.name}")
    with Workspace(project) as workspace:
        workspace.rename("image", "picture")
        run = workspace.train(settings={"epochs": 2, "devices": "cpu"}).result()
        recipe = workspace.project.recipe
        calibration, validation = (set(each.indices(60).tolist()) for each in recipe.data.datasets.values())
        assert (len(calibration), len(validation)) == (run.training_samples, run.held_out_samples)
        assert calibration.isdisjoint(validation) and not recipe.data.validation.has_changed()
        for _ in range(2):
            workspace.undo_training().result()
        workspace.use_run(2).result()
        assert (workspace.project.recipe.network, workspace.project.recipe.data) == (recipe.network, recipe.data)


@case
def calibration_data_that_holds_the_held_out_samples_makes_way(project, tmp_path):
    data, copies = project.parent / "colours", tmp_path / "copies"
    copies.mkdir()
    for file in data.glob("*/*.png"):
        shutil.copy(file, copies / f"{file.parent.name} {file.name}")
    with Workspace(project) as workspace:
        workspace.undo_training().result()
        workspace.set_data(calibration=copies, validation=data, preprocess="unit", class_order="ignore").result()
        workspace.train(data, settings={"epochs": 1, "devices": "cpu"}).result()
        calibration, validation = workspace.project.recipe.data.datasets.values()
        assert (calibration.location, calibration.count, validation.count) == (str(data), 36, 9)


@case
def validation_data_that_has_changed_on_disk_costs_no_run(project, tmp_path):
    with Workspace(project) as workspace:
        workspace.set_data(validation=colours(tmp_path / "own", each=2, seed=5)).result()
        for file in project.parent.glob("colours/red/*.png"):
            shutil.copy(file, tmp_path / "own" / "red" / f"copy of {file.name}")
        workspace.train(settings={"epochs": 1, "devices": "cpu"}).result()
        assert workspace.set_data(validation=tmp_path / "own").result().validation.count == 6


@case
def a_run_that_turns_nan_at_once_leaves_nothing_to_resume(project, tmp_path):
    before = project.read_bytes(), list(project.with_suffix(".wbstages").iterdir())
    assert "turned NaN" in workbench("train", project, "--learning-rate", 1e30, status=1).stderr
    assert (project.read_bytes(), list(project.with_suffix(".wbstages").iterdir())) == before


def test_undoing_brings_back_the_network_its_data_its_recording_and_its_engine(project):
    workbench("rename", project, "image", "picture")
    assert "built into the trained network" in workbench("undo", project, "--edit", 1, status=2).stderr
    assert workbench("undo", project, "--json") == {"removed": "Rename image to picture"}
    assert workbench("undo", project, "--json")["removed"].startswith("Train all layers on colours")
    with Workspace(project) as workspace:
        data = workspace.project.recipe.data
        assert (width_of(workspace), data.class_names, data.datasets, data.knows_preprocessing) == (7, (), {}, False)
        assert (workspace.recorded.verdict, workspace.engines[0].state, workspace.trainings) == ("same", "built", ())
        workspace.rename("image", "pixels")
        workspace.use_run(1).result()
        summary = workspace.inspect().result()
        assert (summary.inputs[0].name, width_of(workspace), workspace.engines[0].state) == ("pixels", 3, "stale")
        assert workspace.project.recipe.data.class_names == NAMES
        workspace.undo()
        assert width_of(workspace) == 7
    assert [(run["number"], run["in_use"]) for run in workbench("runs", project, "--json")["runs"]] == [(1, False)]


@case
def a_trained_network_does_not_follow_its_source_until_the_source_is_chosen(project, tmp_path):
    model = onnx.load(source := project.with_suffix(".onnx"))
    model.doc_string = "Saved again"
    onnx.save(model, source)
    with Workspace(project) as workspace:
        assert (width_of(workspace), workspace.is_modified) == (3, False)
        (job := workspace.set_source(source)).result()
        assert "had been trained" in job.warnings[0]
        assert (width_of(workspace), workspace.project.recipe.data.class_names) == (7, ())
        with pytest.raises(InputError, match="began with another source"):
            workspace.use_run(1).result()


@case
def saving_elsewhere_takes_even_an_undone_run_along_and_cleaning_leaves_it(project, tmp_path):
    with Workspace(project) as workspace:
        workspace.undo_training().result()
        workspace.save(tmp_path / "other" / "new.wbproj")
        shutil.rmtree(project.with_suffix(".wbstages"))
        workspace.clean().result()
        workspace.undo()
        assert width_of(workspace) == 3
        assert workspace.project.recipe.network.stages[0].file.location.startswith(str(tmp_path / "other"))


@case
def a_trained_network_that_is_lost_or_changed_is_never_passed_over(project, tmp_path):
    moved = project.with_suffix(".wbstages").rename(project.with_name("elsewhere"))
    assert "trained network" in workbench("inspect", project, status=2).stderr
    workbench("relink", project)
    assert workbench("inspect", project, "--json")["outputs"][0]["shape"][1] == 3
    shutil.rmtree(moved)
    (file,) = project.with_suffix(".wbstages").iterdir()
    shutil.copy(project.with_suffix(".onnx"), file)
    assert "has changed" in workbench("inspect", project, status=2).stderr
    workbench("runs", project, "--undo")


@case
def frozen_layers_are_merged_with_what_another_program_has_saved(project, tmp_path):
    with Workspace(project) as workspace:
        workspace.undo_training().result()
        assert workbench("freeze", project, "f*st", "norm", "--json") == {"frozen": ["first", "norm"]}
        workspace.save()
        assert (workspace.frozen_layers, workspace.trainings, len(workspace.training_runs)) == (
            ("first", "norm"),
            (),
            1,
        )


@pytest.mark.sweep(2)
@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--epochs", 0], "epochs=0"),
        (["--for", "fp16"], "--for takes int8"),
        (["--precision", "int8"], "--for int8"),
        (["--masks", "somewhere"], "--data PATH"),
        (["--resume"], "no stopped run"),
        (["--data", "absent"], "There is no folder or file"),
    ],
)
def test_bad_usage_changes_nothing(project, words, said):
    before = project.read_bytes(), list(project.with_suffix(".wbstages").iterdir())
    assert said in workbench("train", project, *words, status=2).stderr
    assert (project.read_bytes(), list(project.with_suffix(".wbstages").iterdir())) == before


@case
def a_killed_run_of_an_unsaved_project_resumes_after_saving(project, tmp_path):
    end_early_and_resume(tmp_path / "new", "killed")


@case
def a_stopped_run_of_an_unsaved_project_resumes_after_saving(project, tmp_path):
    end_early_and_resume(tmp_path / "new", "stopped")


def end_early_and_resume(tmp_path, ending):
    data, network = colours(tmp_path / "colours"), classifier(tmp_path / "net.onnx")
    with Workspace() as workspace:
        workspace.set_source(network).result()
        recipe, others = workspace.project.recipe, workers()
        job = workspace.train(data, settings={"epochs": 60, "patience": 0, "devices": "cpu"})

        def end(job):
            if len(((progress := workspace.training_progress) and progress.curves) or ()) > 1 and not ended:
                ended.append(progress)
                job.cancel() if ending == "stopped" else [each.kill() for each in workers() - others]

        ended = []
        job.subscribe(end)
        with pytest.raises(Cancelled if ending == "stopped" else WorkbenchError) as raised:
            job.result()
        assert ending == "stopped" or "--resume" in raised.value.fix
        assert (workspace.project.recipe, workspace.training_progress) == (recipe, None)
        project = workspace.save(tmp_path / "net.wbproj")
    assert "epochs 60, and not 3" in workbench("train", project, "--resume", "--epochs", 3, status=2).stderr
    with Workspace(shutil.copytree(tmp_path, tmp_path / "copy") / "net.wbproj") as workspace:
        workspace.discard_stopped_training().result()
        assert (workspace.stopped_training, workspace.path.with_suffix(".wbstages").exists()) == (None, False)
    project = tmp_path.rename(tmp_path.with_name("moved")) / project.name
    with Workspace(project) as workspace:
        curves = workspace.stopped_training.progress.curves
        run = workspace.train(resume=True).result()
        assert (run.epochs, run.curves[: len(curves)], workspace.stopped_training) == (60, curves, None)
        assert [path.suffix for path in project.with_suffix(".wbstages").iterdir()] == [".onnx"]


@case
def a_training_that_was_never_saved_is_recovered(project, tmp_path):
    script = (
        "import os, workbench\n"
        "workspace = workbench.Workspace()\n"
        "workspace.set_source('net.onnx')\n"
        "workspace.train('colours', settings={'epochs': 2, 'devices': 'cpu'}).result()\n"
        "workspace._state._autosave.write(workspace._state._snapshot)\n"
        "os._exit(0)"
    )
    before = Workspace.unsaved()
    subprocess.run([sys.executable, "-c", script], cwd=project.parent, check=True)
    (work,) = set(Workspace.unsaved()) - set(before)
    workbench("recover", work.id, "-o", tmp_path / "found.wbproj")
    with Workspace(tmp_path / "found.wbproj") as workspace:
        assert (width_of(workspace), len(workspace.trainings), Workspace.unsaved()) == (3, 1, before)


@case
def a_shape_that_was_set_before_training_can_still_be_a_range(project, tmp_path):
    text = "net (float[N, length] x) => (float[N, length] y) { y = Mul(x, gain) }"
    source = read_source(Reporter(), str(write_network(tmp_path / "open.onnx", text, {"gain": [2.0]})), None, False)
    shaped = WorkingNetwork(source=source, edits=(SetShape(input="x", shape=(1, 8)),))
    write_onnx(edited(shaped, Reporter()), file := tmp_path / "trained.onnx")
    trained = shaped.then_stage(Source(location=str(file), sha256=sha256_of(file)), "run")
    built, expected = (_network_to_build(each, ["x"], Reporter()) for each in (trained, shaped))
    assert signature_of(built).inputs == signature_of(expected).inputs
    assert list(built.graph.inputs[0].shape) == list(expected.graph.inputs[0].shape)
    assert not built.graph.inputs[0].shape.is_static()


@pytest.mark.sweep(2)
@pytest.mark.parametrize("check", CASES, ids=lambda check: check.__name__)
def test_a_trained_project(project, tmp_path, check):
    check(project, tmp_path)


def test_without_pytorch_the_error_has_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="needs PyTorch") as raised:
        require_torch(Reporter())
    assert "-m pip install" in raised.value.fix


def test_a_project_of_format_3_opens_with_its_training(tmp_path):
    path = shutil.copytree(FIXTURES / "project_v3", tmp_path / "project") / "policy.wbproj"
    stored = json.loads(path.read_text())
    with Workspace(path) as workspace:
        (run,), (engine,) = workspace.trainings, workspace.engines
        assert (run.classes, run.epochs, workspace.frozen_layers) == (("left", "right"), 3, ("first",))
        assert (engine.state, engine.accuracy.top1, width_of(workspace)) == ("built", run.top1, 2)
        saved = workspace.save(path.with_name("again.wbproj"))
    assert (
        json.loads(saved.read_text())["results"]["trainings"][0]["run"]["curves"]
        == (stored["results"]["trainings"][0]["run"]["curves"])
    )


def test_it_is_compared_with_the_network_before_whose_classes_were_others(project, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MAX_TIMING_S", "0.1")
    found = workbench("compare", project, "--json")
    assert found["sentence"].startswith("Against the network before training, the trained network is ")
    assert "It has 100.0% top-1" in found["sentence"]
    assert (found["samples"], found["project"]["classes"], found["other"]["top1"]) == (9, 3, None)
    assert found["agreement"] is None and found["other"]["parameters"] != found["project"]["parameters"]
