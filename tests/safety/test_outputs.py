"""An output replaces an earlier one of its kind, and no other file."""

import shutil

import numpy as np
import pytest
import scipy.io

from tests.support import FIXTURES, workbench, write_network
from workbench import InputError, Workspace
from workbench.network.importers.matlab.matfile import Columns, save_variables
from workbench.project.file import read_project
from workbench.workspace import outputs

ROWS = np.random.default_rng(0).normal(size=(40, 2)).astype(np.float32)
# The words of each command that end in the file which it writes.
WRITERS = {
    "ranges.json": ["calibrate", "--save"],
    "ranges.mat": ["calibrate", "--save"],
    "out.npz": ["run", "--input", "x.npz", "--output"],
    "gallery.html": ["validate", "--gallery"],
    "report.html": ["report", "-o"],
    "chart.svg": ["chart", "latency", "-o"],
    "chart.csv": ["chart", "latency", "-o"],
    "baseline.json": ["gate", "--save", "--threads", "1", "--baseline"],
    "gate.xml": ["gate", "--baseline", "measured.json", "--junit"],
    "gate.md": ["gate", "--baseline", "measured.json", "--markdown"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A measured project, and beside it a file of the user's for each suffix."""
    folder = tmp_path_factory.mktemp("outputs")
    text = "g (float[N,2] x) => (float[N,2] y) { y = MatMul(x, w) }"
    np.savez(folder / "x.npz", x=ROWS)
    with Workspace() as workspace:
        workspace.set_source(write_network(folder / "net.onnx", text, {"w": np.eye(2)}))
        workspace.set_data(calibration=folder / "x.npz")
        workspace.build("ort-cpu", name="e")
        workspace.validate().result()
        shutil.copy(workspace.save(folder / "p.wbproj"), folder / "measured.json")
        workspace.bench(threads=1).result()
        workspace.save()
    np.savez(folder / "mine.npz", y=ROWS)
    scipy.io.savemat(folder / "mine.mat", {"calResults": ROWS})
    for suffix, content in {
        "json": '{"format": "mine"}',
        "html": "<!DOCTYPE html><title>My report</title>",
        "svg": '<svg xmlns="http://www.w3.org/2000/svg"/>',
        "csv": "Series,x\n1,2\n",
        "xml": '<?xml version="1.0"?>\n<testsuites name="pytest tests"/>',
        "md": "### The gate passed against b.json: 1 passed.\n\n| a |\n\nMy notes on it.\n",
    }.items():
        (folder / f"mine.{suffix}").write_text(content)
    return folder


def write(folder, name, file, status=0):
    command, *words = WRITERS[name]
    return workbench(command, "p.wbproj", *words, file, cwd=folder, status=status)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_of_the_users_is_not_written_over(folder, name):
    before, suffix = contents(folder), name.partition(".")[2]
    assert "will not be written over" in write(folder, name, f"mine.{suffix}", status=2).stderr
    assert contents(folder) == before


@pytest.mark.parametrize("victim", ["measured.json", "p.wbproj", "net.onnx", "x.npz", "mine.mat"])
def test_the_outputs_of_a_run_replace_no_project_network_or_data(folder, victim):
    before = contents(folder)
    write(folder, "out.npz", victim, status=2)
    assert contents(folder) == before


@pytest.mark.parametrize("name", WRITERS)
def test_an_output_is_of_its_own_kind_and_of_no_other(folder, tmp_path, name):
    """It takes the place of an empty file, such as `mktemp` makes."""
    (path := tmp_path / name).touch()
    write(folder, name, path)
    accepting = set()
    for constant, kind in vars(outputs).items():
        if isinstance(kind, outputs.OutputKind):
            try:
                outputs.check_output(path, kind)
                accepting.add(constant)
            except InputError:
                pass
    own = {"ranges": "CALIBRATION", "out": "RUN_OUTPUTS", "gate": "JUNIT" if name == "gate.xml" else "GATE_TABLE"}
    assert accepting == {own.get(path.stem, path.stem.upper())}


def test_earlier_outputs_are_replaced_unless_the_project_reads_them(folder, tmp_path):
    out = tmp_path / "out.npz"
    outputs.write_run_outputs(out, {"x": ROWS})
    (link := tmp_path / "link.npz").symlink_to(out)
    recipe = read_project(folder / "p.wbproj").recipe
    reading = recipe.changed(data=recipe.data.changed(validation=recipe.data.calibration.changed(location=str(out))))
    with pytest.raises(InputError, match="will not be written over"):
        outputs.check_output(link, outputs.RUN_OUTPUTS, reading)
    write(folder, "out.npz", link)
    assert link.is_symlink()
    np.testing.assert_array_equal(np.load(out)["y"], ROWS)


def test_files_of_version_1_are_known_and_a_table_that_was_added_to_is_the_users(tmp_path):
    outputs.check_output(FIXTURES / "baseline_v1.json", outputs.BASELINE)
    outputs.check_output(FIXTURES / "calibration_v1.json", outputs.CALIBRATION)
    variables = {"calResults": Columns(MinValue=[1.0]), "workbenchCalibration": np.zeros(3, np.uint8), "net": ROWS}
    save_variables(tmp_path / "both.mat", variables)
    with pytest.raises(InputError, match="is not a calibration result file"):
        outputs.check_output(tmp_path / "both.mat", outputs.CALIBRATION)


def test_saving_replaces_another_project_only_with_force(folder, workspace, tmp_path):
    other, notes = shutil.copy(folder / "p.wbproj", tmp_path), tmp_path / "notes.wbproj"
    notes.write_text("Not a project.")
    before = contents(tmp_path)
    workspace.set_source("sample:cartpole").result()
    for attempt in (lambda: workspace.save(other), lambda: workspace.start_saving(notes).result()):
        with pytest.raises(InputError, match="is not this project"):
            attempt()
    assert contents(tmp_path) == before
    assert workspace.path is None
    assert read_project(workspace.save(other, force=True)).recipe.network.source.location == "sample:cartpole"


def test_a_script_that_runs_again_saves_over_its_own_project_and_keeps_the_timings(folder, workspace, tmp_path):
    with Workspace(folder / "p.wbproj") as first:
        path, (timed,) = first.save(tmp_path / "p.wbproj"), first.engines
    workspace.set_source(folder / "net.onnx")
    workspace.set_data(calibration=folder / "x.npz")
    workspace.build("ort-cpu", name="e").result()
    workspace.save(path)
    with Workspace(path) as reopened:
        assert timed.latency in [each.latency for each in (*reopened.engines, *reopened.history)]
        np.testing.assert_array_equal(reopened.run("e", {"x": ROWS}).result()["y"], ROWS)
