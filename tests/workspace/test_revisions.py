"""An engine that another release has built is built again when it is needed."""

import re
import shutil

import pytest

from tests.support import FIXTURES, ROOT, workbench
from workbench import InputError, Workspace
from workbench.project.file import read_project, write_project
from workbench.targets.registry import TARGETS
from workbench.targets.revision import generator_revision, shared_sources, target_sources


@pytest.fixture
def path(tmp_path):
    return shutil.copytree(FIXTURES / "project_v1", tmp_path / "project") / "everything.wbproj"


def test_each_target_has_a_revision_of_its_own():
    backends = {target.backend.partition(":")[0] for target in TARGETS.values()}
    assert len({generator_revision(name) for name in TARGETS} - {generator_revision()}) == len(backends)


@pytest.mark.parametrize("target", TARGETS)
def test_a_revision_covers_every_module_that_the_targets_code_imports(target):
    """Plumbing, reports and what only a bundle needs are left out, since they cannot change an engine."""
    exempt = re.compile(r"workbench\.(base|jobs|targets\.\w+\.spec$)|workbench_resources\.(bundle|library|\w+\.layers)")
    files = {*shared_sources(), *target_sources(target)}
    code = (file for file in files if file.suffix == ".py" and "tasks" not in file.parts)
    imported = {
        name for file in code for name in re.findall(r"from (workbench\w*\.\S+) import", file.read_text("utf-8"))
    }
    assert len(imported) > 100
    for name in (name for name in imported if not exempt.match(name)):
        path = (ROOT / "resources" if name.startswith("workbench_resources") else ROOT).joinpath(*name.split("."))
        assert {path.with_suffix(".py"), path / "__init__.py"} & files, name


def test_an_engine_of_an_older_generator_is_rebuilt_and_its_timings_become_history(path):
    name = "ort-cpu-fp32"
    with Workspace(path) as workspace:
        (timed,) = workspace.bench(name).result()
        assert workspace.rebuild(name).result() == ()
        workspace.save()
    project = read_project(path)
    older = tuple(build.changed(revision="older") for build in project.results.builds)
    write_project(path, project.changed(results=project.results.changed(builds=older)))
    with Workspace(path) as workspace:
        assert (workspace.engines[0].state, workspace.engines[0].latency) == ("built", timed.latency)
        (engine,) = workspace.validate(name).result()
        assert (engine.build.revision, engine.latency) == (generator_revision("ort-cpu"), None)
        assert (workspace.history[0].origin, workspace.history[0].latency) == ("earlier build", timed.latency)


def test_another_engine_of_that_name_is_replaced_only_by_force(path):
    with Workspace(path) as workspace:
        before = workspace.project.recipe
        for order in ({"target": "c"}, {"target": "ort-cpu", "precision": "int8"}, {"target": "ort-cpu", "batch": 2}):
            with pytest.raises(InputError, match="already has an engine named 'ort-cpu-fp32': ort-cpu in fp32"):
                workspace.build(name="ort-cpu-fp32", **order).result()
        assert workspace.project.recipe == before
    (engine,) = workbench("build", path, "--target", "ort-cpu", "--name", "c-fp64", "--force", "--json")["engines"]
    assert (engine["name"], engine["target"]) == ("c-fp64", "ort-cpu")
