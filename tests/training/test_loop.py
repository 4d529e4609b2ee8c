import os

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import write_network
from tests.training.runs import classifier, colours, drawn_shapes, segnet, trained_here, weights_of
from workbench import Cancelled, InputError
from workbench.jobs.reporter import Reporter
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import Reference
from workbench.training import loop, schedule, session
from workbench.training.checkpoints import read_checkpoint, write_checkpoint
from workbench.training.data.records import IGNORED
from workbench.training.data.training_set import TrainingSet
from workbench.training.objectives import Answers, Scores, Segmentation
from workbench.training.results import Checkpointed, Diverged, TrainingProgress


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    return classifier(folder / "net.onnx"), colours(folder / "colours")


class Listener(Reporter):
    """Stops the run once it has come to `stop_at` epochs, as a cancel does."""

    def __init__(self, stop_at=np.inf):
        self.published, self._stop_at = [], stop_at

    def on_cancel(self, stop):
        self._stop = stop

    def publish(self, value):
        self.published.append(value)
        if isinstance(value, TrainingProgress) and value.position >= self._stop_at:
            self._stop()


def changed_weights(before, after):
    old = weights_of(read_onnx(before))
    return {name for name, array in weights_of(after).items() if not np.array_equal(array, old[name])}


def test_the_written_network_has_the_score_and_the_confusion_that_the_run_reports(start, tmp_path):
    data = colours(tmp_path / "colours")
    for index in range(0, 15, 2):  # Green pictures that are labelled blue.
        (data / "green" / f"{index}.png").rename(data / "blue" / f"odd{index}.png")
    run, model = trained_here(start[0], data, tmp_path, epochs=12, held_out=0.4, reporter=(listener := Listener()))
    assert (run.classes, run.replaced_head, run.score_before) == (("blue", "green", "red"), True, None)
    assert run.mistakes
    assert [each.loss for each in run.mistakes] == sorted((each.loss for each in run.mistakes), reverse=True)
    for mistake in run.mistakes:
        pixels = np.asarray(Image.open(data / mistake.name), np.float32).transpose(2, 0, 1)[None] / 255
        (scores,) = Reference(model).run({"image": pixels})["scores"]
        assert (scores.argmax(), scores.max()) == (mistake.answer, pytest.approx(mistake.confidence, abs=1e-4))
        assert mistake.name.startswith(run.classes[mistake.label])
    wrong = [index for cell in run.confusion if cell.label != cell.answer for index in cell.samples]
    assert sorted(wrong) == sorted(each.index for each in run.mistakes)
    assert run.score == run.top1 == pytest.approx(100 - 100 * len(wrong) / run.held_out_samples)
    assert run.score == run.curves[run.best_epoch - 1].held_out_score
    assert run.score >= max(epoch.held_out_score for epoch in run.curves) - 50 / run.held_out_samples**0.5
    last = [each for each in listener.published if isinstance(each, TrainingProgress)][-1]
    assert (last.curves, last.seconds_left) == (run.curves, 0)


def test_only_the_head_computes_the_features_once_and_changes_nothing_else(start, tmp_path, monkeypatch):
    read, rows = [], TrainingSet.rows
    monkeypatch.setattr(TrainingSet, "rows", lambda own, at, *rest: read.extend(at) or rows(own, at, *rest))
    run, model = trained_here(*start, tmp_path, layers="head")
    assert (run.epochs, run.top1, run.trained_layers) == (50, 100, ("last",))
    assert len(read) == 5 * 36 + 9 + 1  # Five views to learn from. One more sample shows the size of the features.
    assert changed_weights(start[0], model) == {"last_weight", "last_bias"}


def test_the_rate_of_a_transfer_falls_towards_the_input_from_the_last_layers_that_are_trained():
    names = ["w0", "b0", "w1", "w2", "w3", "b3", "w4", "w5", "w6", "w7", "w8", "w9", "b9"]
    is_matrix = {name: name[0] == "w" for name in names}
    factors = schedule.transfer_factors(is_matrix, ["w9", "b9"], is_matrix)
    assert [16 * each for each in factors.values()] == [1, 1, 2, 2, 4, 4, 4, 8, 8, 16, 16, 48, 48]
    assert schedule.transfer_factors(is_matrix, ["w9", "b9"], ["w1", "b3"]) == {"w1": 0.5, "b3": 1}


def test_patterns_and_frozen_layers_choose_what_changes_and_a_new_head_always_does(start, tmp_path):
    _, model = trained_here(*start, tmp_path, layers="sec*,norm", frozen=("norm",), epochs=3)
    assert changed_weights(start[0], model) == {"second_weight", "last_weight", "last_bias"}
    with pytest.raises(InputError, match="'last' is frozen, but this data needs a new one"):
        trained_here(*start, tmp_path, frozen=("last",))
    with pytest.raises(InputError, match="'secnd' is not in the network") as raised:
        trained_here(*start, tmp_path, frozen=("secnd",))
    assert "Did you mean 'second'?" in raised.value.fix


@pytest.mark.sweep(1)
@pytest.mark.parametrize(("layers", "stop_at"), [("head", 2), ("all", 1.3)])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(start, tmp_path, monkeypatch, layers, stop_at):
    monkeypatch.setattr(loop, "_BETWEEN_REPORTS_S", 0)
    settings = {"layers": layers, "epochs": 4, "batch_size": 8}
    whole, expected = trained_here(*start, tmp_path / "whole", **settings)
    with pytest.raises(Cancelled):
        trained_here(*start, tmp_path, reporter=(listener := Listener(stop_at)), **settings)
    saved = listener.published[-1]
    assert isinstance(saved, Checkpointed)
    assert stop_at <= saved.progress.position < stop_at + 0.2
    run, model = trained_here(*start, tmp_path, resume=True, reporter=(listener := Listener()), **settings)
    assert listener.published[0].position == saved.progress.position
    assert [each.changed(seconds=0) for each in run.curves] == [each.changed(seconds=0) for each in whole.curves]
    np.testing.assert_equal(weights_of(model), weights_of(expected))


def test_a_run_that_gains_nothing_stops_early_and_keeps_the_network_that_it_began_with(start, tmp_path):
    trained_here(*start, tmp_path, epochs=15)
    good = (tmp_path / "trained.onnx").rename(tmp_path / "good.onnx")
    good_run, model = trained_here(good, colours(tmp_path / "more", seed=1), tmp_path, learning_rate=50, patience=2)
    assert (good_run.replaced_head, good_run.epochs, good_run.best_epoch) == (False, 2, 0)
    assert good_run.score == good_run.score_before == 100
    assert not changed_weights(good, model)


@pytest.mark.parametrize(
    ("judged", "best"),
    [
        ([(2, 30), (0.9, 100), (0.8, 89), (0.7, 78), (0.6, 67)], 2),  # Chance is 17 points, with 9 samples.
        ([(2, 30), (0.5, 67), (0.6, 78), (0.7, 89), (0.8, 100)], 3),
        ([(2, 30), (0.5, 89), (0.52, 89), (0.53, 89), (0.56, 89)], 3),  # For the loss, it is 8%.
        ([(0.1, 100), (0.9, 33), (0.8, 44)], 2),  # The new head guesses well before it has learned anything.
    ],
)
def test_the_kept_epoch_has_been_trained_and_is_within_chance_of_the_highest_top1(
    start, tmp_path, monkeypatch, judged, best
):
    left, judge = iter(judged), loop.Loop._judged
    monkeypatch.setattr(loop.Loop, "_judged", lambda *arguments: judge(*arguments) and next(left))
    run, _ = trained_here(*start, tmp_path, epochs=len(judged) - 1)
    assert (run.best_epoch, run.score) == (best, judged[best][1])


def test_a_loss_that_turns_nan_names_the_fix_and_leaves_the_checkpoint(start, tmp_path):
    trained_here(*start, tmp_path, epochs=1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(Diverged, match="NaN or infinite in epoch 1") as raised:
        trained_here(*start, tmp_path, learning_rate=1e30)
    assert "--learning-rate 1e-03" in raised.value.fix
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_large_network_has_its_new_head_trained_first_and_a_rate_that_suits_its_weights(start, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "has_general_features", lambda model: True)
    run, _ = trained_here(*start, tmp_path, layers="all", epochs=1)
    sizes = [np.sqrt(np.mean(each**2)) for each in weights_of(read_onnx(start[0])).values() if each.ndim > 1]
    assert run.settings.learning_rate == pytest.approx(0.012 * np.median(sizes), rel=0.05)
    assert run.top1 == 100  # The three steps of its one epoch would not get there.


def test_a_damaged_checkpoint_is_refused(start, tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(InputError, match="checkpoint of the stopped run is damaged"):
        trained_here(*start, tmp_path, resume=True)


def test_reading_a_checkpoint_runs_no_code(tmp_path, monkeypatch):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_checkpoint(path := tmp_path / "checkpoint.pt", {"weights": Maker()})
    with pytest.raises(InputError, match="damaged"):
        read_checkpoint(path)
    assert not (tmp_path / "made").exists()
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1+cu128"))
    with pytest.raises(InputError, match="could run code"):
        read_checkpoint(path)


def test_values_far_from_one_are_learnt_from_inputs_far_from_one(tmp_path):
    random = np.random.default_rng(0)
    text = """net (float[N, 2] x) => (float[N, 5] y) {
        a = Gemm(x, first, first_bias)  b = Tanh(a)  c = Gemm(b, last, last_bias)  y = Softmax(c) }"""
    weights = {"first": random.uniform(-0.7, 0.7, (2, 64)), "last": random.uniform(-0.1, 0.1, (64, 5))}
    network = write_network(
        tmp_path / "net.onnx", text, weights | {"first_bias": np.zeros(64), "last_bias": np.zeros(5)}
    )

    def truth(x):
        return np.stack([300_000 + 900 * x[:, 0] + 20_000 * x[:, 1], 1e-3 * x[:, 1]], 1)

    x, new = (random.uniform((40, 1), (200, 6), (count, 2)) for count in (200, 50))
    np.savetxt(
        table := tmp_path / "houses.csv",
        np.hstack([x, truth(x)]),
        "%.8g",
        ",",
        header="area,rooms,price,rate",
        comments="",
    )
    run, model = trained_here(network, {"location": table, "targets": "price,rate"}, tmp_path, epochs=30)
    errors = Reference(model).run({"x": new.astype(np.float32)})["y"] - truth(new)
    assert (np.sqrt(np.mean(errors**2, 0)) < 0.1 * truth(new).std(0)).all()
    assert (run.metric, run.top1, run.classes) == ("rmse", None, ())
    assert 100 < run.score < 0.1 * truth(x)[:, 0].std()  # In the units of the prices.


def test_ignored_pixels_count_neither_in_the_loss_nor_in_the_iou():
    labels = torch.tensor([[[0, 0, 1], [1, IGNORED, IGNORED]]])
    given = torch.tensor([[[0, 1, 1], [1, 0, 1]]])
    logits = torch.nn.functional.one_hot(given).movedim(-1, 1).float().requires_grad_()
    objective, answers = Segmentation(Scores(), (2, 2), torch.device("cpu")), Answers([logits], labels)
    assert objective.score(objective.sums(answers)) == pytest.approx((1 / 2 + 2 / 3) / 2)
    objective.losses(answers).sum().backward()
    assert torch.equal(logits.grad.abs().sum(1) > 0, labels != IGNORED)


def test_a_segnet_gets_a_class_for_each_value_of_the_masks(tmp_path):
    data = drawn_shapes(tmp_path / "shapes", 20, 16)
    run, model = trained_here(
        segnet(tmp_path / "net.onnx", 16, width=8), data, tmp_path, epochs=15, batch_size=4, learning_rate=0.02
    )
    assert list(model.graph.outputs[0].shape)[1:] == [3, 16, 16]
    assert sum(cell.count for cell in run.confusion) == run.held_out_samples * 16 * 16
    assert (run.metric, run.score) == ("iou", pytest.approx(np.mean(run.class_scores)))
    assert run.class_scores[0] > 0.9
    assert max(run.class_scores[1:]) > 0.3  # At this size, a disc can hardly be told from a square.
