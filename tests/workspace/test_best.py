import json

import numpy as np
import pytest

from tests.support import workbench, write_network
from workbench import Cancelled, InputError, WorkbenchError, Workspace
from workbench.project import trust
from workbench.workspace.operations import best

# One direction is made twelve times the others, spread over all channels, and then brought back.
# In int8 the others are coarse between.
FRAGILE = """g (float[N,8] x) => (float[N,8] y) {
    [widen] a = MatMul(x, up) b = Neg(a) [fragile] c = MatMul(b, down) d = Neg(c) [last] y = MatMul(d, turn)
}"""


@pytest.fixture
def fragile(workspace, tmp_path):
    random, gains = np.random.default_rng(0), np.array([1.0] * 7 + [12])
    turn = np.linalg.qr(random.normal(size=(8, 8)))[0]
    weights = {"up": np.diag(gains) @ turn, "down": turn.T @ np.diag(1 / gains), "turn": turn}
    for name in ("x.npy", "v.npy"):
        np.save(tmp_path / name, random.uniform(-1, 1, (64, 8)).astype(np.float32))
    workspace.set_source(write_network(tmp_path / "fragile.onnx", FRAGILE, weights))
    workspace.set_data(calibration=tmp_path / "x.npy", validation=tmp_path / "v.npy").result()
    return workspace


def names(workspace):
    return [engine.name for engine in workspace.engines]


def test_a_mix_stands_in_for_int8_and_the_recommendation_is_stored_undone_and_goes_stale(fragile, tmp_path):
    fragile.build("ort-cpu", name="ort-cpu-fp32", batch=2).result()
    found = fragile.best(max_error=0.03, targets="ort-cpu", threads=1).result()
    within = {each.engine: each.meets_budget for each in found.standings}
    assert within == {"ort-cpu-fp32-2": True, "ort-cpu-int8": False, "ort-cpu-mixed": True}
    assert found.is_met and within[found.engine]
    own, *added = fragile.engines
    assert (own.name, own.spec.batch, own.latency) == ("ort-cpu-fp32", 2, None)
    assert len({engine.latency.sitting for engine in added}) == 1
    assert "fragile" in [item.layer for item in added[-1].build.search.raised]
    with Workspace(fragile.save(tmp_path / "p.wbproj")) as reopened:
        assert reopened.recommendation == found

    fragile.undo()
    assert (names(fragile), fragile.recommendation) == (["ort-cpu-fp32"], None)
    fragile.redo()
    assert fragile.recommendation == found
    fragile.pin("last", "fp32").result()
    assert fragile.recommendation is None
    fragile.undo()
    assert fragile.recommendation == found


def test_a_stored_recommendation_of_a_poor_engine_is_withdrawn(fragile, tmp_path):
    """As an earlier release, which had no grades, could have stored it."""
    found = fragile.best(max_error=10, targets="ort-cpu", threads=1).result()
    stored = json.loads((path := fragile.save(tmp_path / "p.wbproj")).read_text())
    for result in (each for each in stored["results"]["accuracies"] if each["engine"] == found.engine):
        result["accuracy"]["outputs"][0]["error_of_range"] = 50
    path.write_text(json.dumps(stored))
    with Workspace(path) as reopened:
        assert (len(reopened.project.results.recommendations), reopened.recommendation) == (1, None)


def test_a_cancel_adds_no_engine_and_keeps_what_was_built(fragile):
    job = fragile.best(targets="ort-cpu")
    job.subscribe(lambda job: "Loading ort-cpu" in job.progress.message and job.cancel())
    with pytest.raises(Cancelled):
        job.result()
    assert (names(fragile), fragile.recommendation, fragile.undo_name) == ([], None, "Set data")
    assert len(fragile.project.results.builds) == 2


def test_an_engine_that_does_not_load_takes_no_other_with_it(fragile, monkeypatch):
    def build_and_damage(state, job, recipe, specs, *more, **named):
        failures = build_each(state, job, recipe, specs, *more, **named)
        for spec in (spec for spec in specs if spec.precision == "int8"):
            folder = state.cache.engine(key := recipe.engine_key(spec))
            for file in folder.glob("*.onnx"):
                file.write_bytes(bytes(file.stat().st_size))
            # As if the build had made it so. Otherwise it would be built again.
            trust.add(trust.digest_of(key, folder), *(build.build_id for build in state.project.results.builds))
        return failures

    build_each = best.build_each
    monkeypatch.setattr(best, "build_each", build_and_damage)
    found = fragile.best(targets="ort-cpu", threads=1).result()
    assert (found.engine, names(fragile)) == ("ort-cpu-fp32", ["ort-cpu-fp32"])
    assert [each.candidate for each in found.left_out] == ["ort-cpu-int8"]
    assert found.is_default_budget
    assert (found.budget.is_good, found.chosen.quality) == (True, "good")
    fragile.rebuild(force=True).result()
    assert fragile.recommendation is None


def test_the_command_says_why_each_other_candidate_was_left_out_and_exits_1_with_the_closest(workspace, tmp_path):
    workspace.set_source("sample:cartpole").result()
    for wish in ({"min_agreement": 101}, {"min_agreement": 99}, {"batch": 0}, {"threads": 0}, {"targets": ["cuda"]}):
        with pytest.raises(InputError):
            workspace.best(**wish).result()
    with pytest.raises(WorkbenchError, match=r"c: It cannot take ActorScaling .* `workbench repair"):
        workspace.best(targets="c").result()
    workspace.repair("c").result()
    project = workspace.save(tmp_path / "p.wbproj")

    found = workbench("best", project, "--target", "c", "--max-error", "0", "--json", status=1)
    assert {each["name"] for each in found["engines"]} == {"c-fp32", "c-fp64"}
    assert {each["quality"] for each in found["engines"]} == {"unchecked"}
    assert found["engine"] == min(found["engines"], key=lambda each: each["largest_error"])["name"]
    reasons = {each["candidate"]: each["reason"] for each in found["left_out"]}
    assert "needs calibration data" in reasons["c-int8"]
    assert "no faster" in reasons["c-fp16"]
    assert found["summary"].startswith("No engine meets the budget of a largest error of 0. The closest")
