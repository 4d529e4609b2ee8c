"""Looking at training data from the command line, and a run's curves as a chart."""

import json

from tests.support import workbench, write_network
from workbench.training.charts import score_chart
from workbench.training.results import Epoch


def test_the_preview_says_what_a_table_holds_and_changes_nothing(tmp_path):
    write_network(tmp_path / "net.onnx", "g (float[N,2] obs) => (float[N,2] y) { y = Tanh(obs) }")
    rows = "".join(f"{index / 3},{index * 7 % 5},{index % 2}\n" for index in range(20))
    (tmp_path / "log.csv").write_text(f"obs_1,obs_0,class\n{rows}")
    workbench("new", "net.onnx", "-o", "net.wbproj", cwd=tmp_path)
    before = (tmp_path / "net.wbproj").read_bytes()
    said = workbench("train", "net.wbproj", "--data", "log.csv", "--class-names", "off,on", "--preview", cwd=tmp_path)
    assert said.stdout == "2 classes, with 16 samples to learn from and 4 held out.\nobs_0, obs_1 → off (8), on (8).\n"
    assert json.loads((tmp_path / "net.wbproj").read_bytes()) == json.loads(before)


def test_a_long_runs_curves_keep_every_epoch_and_ring_the_best():
    figures = {"loss": 1, "held_out_loss": 1, "learning_rate": 1, "seconds": 1}
    curves = [Epoch(number=number, score=number, held_out_score=number / 2, **figures) for number in range(1, 61)]
    training, held_out, kept = score_chart("top1", curves, best=58).series
    assert ([point.y for point in training.points], len(held_out.points)) == (list(range(1, 61)), 60)
    assert [(point.x, point.y, point.is_marked) for point in kept.points] == [(58, 29, True)]
    assert score_chart("top1", curves, epochs=9000).x.includes == (1, 100)
