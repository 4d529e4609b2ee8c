"""Opening another framework's file as a stage, with real workers."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

from tests.network.importers.frameworks.test_pytorch import LeavesAMark, exported, nn, scripted, torch, traced
from tests.support import FIXTURES, real_file, workbench
from workbench import InputError, Workspace
from workbench.workspace.operations import conversion

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def policy(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).eval()


@pytest.fixture
def project(tmp_path):
    """It was converted from policy.pt, which is not there."""
    return shutil.copytree(FIXTURES / "project_v4", tmp_path / "project") / "converted.wbproj"


def booby_trapped(path):
    torch.save(LeavesAMark(path.with_name("mark")), path)
    return path


def test_a_project_of_format_4_needs_neither_its_frameworks_file_nor_the_framework(project):
    found = workbench("inspect", project, "--json")
    assert (found["recorded"]["verdict"], found["conversion"]["shapes"]) == ("same", {"input": ["batch", 3]})
    with Workspace(project) as workspace:
        assert {link.state for link in workspace.relink(preview=True).result()} == {"in place"}
        saved = workspace.save(project.parents[1] / "elsewhere.wbproj")
    shutil.rmtree(project.parent)
    with Workspace(saved) as workspace:
        workspace.rename("output", "action").result()
        assert (workspace.recorded.verdict, workspace.project.recipe.network.source.title) == ("same", "policy.pt")


def test_a_file_that_has_changed_is_never_loaded_by_its_project(project):
    booby_trapped(project.with_name("policy.pt"))
    assert "still has the network from before" in workbench("inspect", project).stderr
    assert (
        "would judge the network from before"
        in workbench("gate", project, "--baseline", project.with_name("b.json"), "--save", status=2).stderr
    )
    stored = json.loads(project.read_text())
    stored["recipe"]["network"]["source"] |= {"location": "policy.pt", "conversion": None}
    project.write_text(json.dumps(stored))
    assert "loaded only when you open it yourself" in workbench("inspect", project, status=2).stderr
    assert not project.with_name("mark").exists()


def test_a_lost_stage_is_named_and_can_be_relinked(project):
    shutil.move(project.with_suffix(".wbstages"), project.with_name("moved"))
    assert "converted from policy.pt, is missing" in workbench("inspect", project, status=2).stderr
    workbench("relink", project)
    assert workbench("inspect", project, "--json")["recorded"]["verdict"] == "same"


def test_a_cut_leaves_the_frameworks_outputs_behind_until_it_is_undone(project):
    with Workspace(project) as workspace:
        workspace.cut(outputs=["1"]).result()
        assert workspace.recorded is None
        workspace.remove_edit().result()
        assert workspace.recorded.verdict == "same"


@pytest.mark.parametrize("member", ["m/constants.pkl", "m/archive_format", "model.weights.h5"])
def test_without_trust_or_the_framework_nothing_is_loaded_or_written(tmp_path, monkeypatch, member):
    (tmp_path / "content" / member).parent.mkdir(parents=True)
    (tmp_path / "content" / member).touch()
    path, project = shutil.make_archive(tmp_path / "model", "zip", tmp_path / "content"), tmp_path / "p.wbproj"
    monkeypatch.setattr(conversion, "find_spec", lambda name: True)
    assert "--trust" in workbench("new", path, "-o", project, status=2).stderr
    monkeypatch.setattr(conversion, "find_spec", lambda name: None)
    with Workspace() as workspace, pytest.raises(InputError, match='-m pip install "') as raised:
        workspace.set_source(path, trust=True).result()
    assert ('"keras>=' in raised.value.fix, '"torch>=' in raised.value.fix) == (member.endswith("h5"), True)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["content", "model.zip"]


def retrained_weights_take_the_earlier_shapes_and_can_be_undone(project):
    path, x = scripted(project.parent, model := policy(seed=1)), torch.randn(2, 3)
    with Workspace(project) as workspace:
        before = workspace.project.recipe
        workspace.set_source(path, trust=True).result()
        workspace.build("ort-cpu", name="e").result()
        np.testing.assert_allclose(workspace.run("e", {"input": x}).result()["output"], model(x).detach(), atol=1e-6)
        assert (workspace.recorded.verdict, workspace.recorded.inputs) == ("same", 4)
        workspace.undo(), workspace.undo()
        assert (workspace.project.recipe, workspace.recorded.verdict) == (before, "same")


def a_file_that_the_edits_do_not_fit_changes_nothing(project):
    path = traced(project.parent, nn.Sequential(nn.Linear(3, 2)), torch.randn(1, 3))
    workbench("cut", project, "--to", "1")
    before = project.read_bytes(), sorted(project.with_suffix(".wbstages").iterdir())
    assert "does not fit" in workbench("source", project, path, "--trust", status=2).stderr
    assert (project.read_bytes(), sorted(project.with_suffix(".wbstages").iterdir())) == before


def unsaved_work_keeps_its_converted_network(project):
    path = exported(project.parent, policy(), torch.randn(1, 3))
    with Workspace() as workspace:
        workspace.set_source(path, trust=True).result()
        workspace.rename("output", "action").result()
        with pytest.raises(InputError):
            workspace.save(project / "not a folder.wbproj")
    booby_trapped(path)
    (work,) = (each for each in Workspace.unsaved() if each.title == path.name)
    with Workspace.recover(work) as workspace:
        saved = workspace.save(project.with_name("recovered.wbproj"))
    assert workbench("inspect", saved, "--json")["outputs"][0]["name"] == "action"
    assert not project.with_name("mark").exists()


@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    "case",
    [
        unsaved_work_keeps_its_converted_network,
        a_file_that_the_edits_do_not_fit_changes_nothing,
        retrained_weights_take_the_earlier_shapes_and_can_be_undone,
    ],
)
def test_with_the_framework_in_a_worker(project, case):
    case(project)


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["ort-cpu", "c"])
@pytest.mark.parametrize("name", ["digits.keras", "tiny_resnet8.h5", "g1_policy_torchscript.pt"])
def test_a_real_file_goes_to_a_bundle_that_gives_its_frameworks_outputs(tmp_path, name, target):
    if not (name.endswith(".pt") or find_spec("keras")):
        pytest.skip("needs the extra keras")
    with Workspace() as workspace:
        shapes = {"x": (1, 47)} if name.endswith(".pt") else {}
        workspace.set_source(real_file(f"frameworks/{name}"), shapes, trust=True).result()
        workspace.build(target).result()
        workspace.export(destination=tmp_path / "bundle", with_samples=True).result()
        assert workspace.recorded.verdict == "same"
        assert workspace.verify(tmp_path / "bundle").result().outcome == "passed"
    assert '"recorded_cases": 0' not in (tmp_path / "bundle/manifest.json").read_text()
