from workbench.project.stages import StageFolder
from workbench.project.stopped_runs import RunFolder, RunState, delete_old_runs, stopped_runs
from workbench.training.data.records import TrainingData
from workbench.training.requests import TrainingRequest


def stopped(stages, key, data, *, has_checkpoint=True):
    state = RunState(request=TrainingRequest(data=TrainingData(location=str(data))), began_with="net", key=key)
    run = RunFolder.new(stages, state)
    if has_checkpoint:
        run.checkpoint.write_text(key)
    return run


def test_runs_that_end_before_a_checkpoint_push_out_no_checkpoint(tmp_path):
    stages = StageFolder.beside(tmp_path / "net.wbproj")
    for key in "ABCDefg":
        stopped(stages, key, tmp_path / "data", has_checkpoint=key.isupper())
        delete_old_runs(stages)
    assert [run.state.key for run in stopped_runs(stages)] == ["g", "D", "C", "B"]


def test_a_stopped_run_finds_its_data_after_saving_elsewhere_and_moving_both(tmp_path):
    old, new = (StageFolder.beside(tmp_path / path) for path in ("net.wbproj", "work/projects/net.wbproj"))
    stopped(old, "A", tmp_path / "work" / "data").copy_to(new)
    moved = (tmp_path / "work").rename(tmp_path / "moved")
    (run,) = stopped_runs(StageFolder.beside(moved / "projects" / "net.wbproj"))
    assert (run.state.request.data.location, run.checkpoint.read_text()) == (str(moved / "data"), "A")
