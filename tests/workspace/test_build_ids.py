"""Results stay with the build, the machine and the plan that they were measured on."""

import json
import shutil

from tests.support import FIXTURES
from workbench import Workspace
from workbench.project.file import read_project, write_project
from workbench.workspace.operations.placement import placed_at
from workbench.workspace.status import engine_of

PROJECT = FIXTURES / "project_v1" / "policy.wbproj"


def board_results(folder, engine, plan_sha256):
    results = {"format": "network-workbench-results", "format_version": 1, "engine": engine.name, "key": engine.key}
    results |= {"machine": "board", "device": "Orin", "versions": {}, "self_test": ["y: no error"], "layers": []}
    results |= {"plan_sha256": plan_sha256, "ran_in": "", "size_bytes": 5, "warm_up_runs": 1, "times_ms": [9.0]}
    (folder / "results.json").write_text(json.dumps(results))
    return folder / "results.json"


def test_the_same_gpu_number_on_two_machines_is_two_engines_and_a_rebuild_keeps_the_key():
    recipe = read_project(PROJECT).recipe
    spec = recipe.engines[0].changed(target="tensorrt", device="any")
    placed = [placed_at(spec, place) for place in ("cuda:0", "cuda:0@a", "cuda:0@b")]
    assert len({recipe.engine_key(each) for each in placed}) == 3
    assert {each.device for each in placed} == {"cuda:0"}
    assert placed_at(placed[1], "cuda:0@b") == placed[1]
    assert placed_at(recipe.engines[0], "cpu@a") == recipe.engines[0]


def test_results_of_an_earlier_build_do_not_count():
    project = read_project(PROJECT)
    before = engine_of(project, project.recipe.engines[0])
    after = engine_of(
        project.changed(results=project.results.adding(before.build.changed(build_id="new"))), before.spec
    )
    assert None not in (before.accuracy, before.latency)
    assert (after.state, after.accuracy, after.latency) == ("built", None, None)


def test_imported_results_of_another_plan_are_kept_apart(tmp_path):
    path = shutil.copytree(PROJECT.parent, tmp_path / "project") / PROJECT.name
    project = read_project(path)
    with_plan = project.results.builds[-1].changed(plan_sha256="ours")
    write_project(path, project.changed(results=project.results.adding(with_plan)))
    with Workspace(path) as workspace:
        (before,) = workspace.engines
        job = workspace.import_results(board_results(tmp_path, before, "theirs"))
        engine = job.result()
        assert (engine.build, engine.latency) == (before.build, before.latency)
        assert [(each.device, each.p50_ms) for each in engine.other_plans] == [("Orin on board", 9)]
        assert "kept as a separate measurement" in job.warnings[0]
        engine = workspace.import_results(board_results(tmp_path, before, "ours")).result()
        assert (engine.build.outcome.ran_on, engine.latency.p50_ms) == ("Orin on board", 9)
