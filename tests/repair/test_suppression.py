"""Adding a detector's decoding and suppression to its graph."""

from dataclasses import asdict

import numpy as np
import pytest

from tests.bundle import small_networks
from tests.bundle.helpers import imported
from tests.repair.helpers import edited
from tests.support import network, workbench, write_network
from tests.targets.engines import build
from workbench import InputError, Workspace
from workbench.measure.detectors import layout_of
from workbench.network.batch_axis.row_mixing import mark_row_mixing
from workbench.network.graph import signature_of
from workbench.network.reference.evaluator import Reference
from workbench.network.source import Attachment
from workbench.repair import add_suppression
from workbench.repair.edits import AddSuppression
from workbench.targets.blockers import find_blockers
from workbench.targets.registry import TARGETS
from workbench_resources.bundle.boxes import Layout, suppressed

GENERATOR = np.random.default_rng(0)
SSD = """g (float[N,40,4] a, float[N,40,3] b) => (float[N,40,4] boxes, float[N,40,3] scores) {
    boxes = Abs(a) scores = Abs(b) }"""
YOLO = "g (float[N,{0}] a) => (float[N,{0}] boxes) {{ boxes = Abs(a) }}"
LAYOUTS = {
    "corners": (SSD, Layout("ssd", "boxes", "scores", box_format="corners", has_background=True)),
    "logits": (SSD, Layout("ssd", "boxes", "scores", box_format="corners-yx", are_logits=True)),
    "anchors": (SSD, Layout("ssd", "boxes", "scores", are_offsets=True, are_logits=True, has_background=True)),
    "v8": (YOLO.format("7,40"), Layout("yolo", "boxes", end=7)),
    "v5": (YOLO.format("40,8"), Layout("yolo", "boxes", has_objectness=True, end=8, box_format="corner-size")),
    "masks": (YOLO.format("9,40"), Layout("yolo", "boxes", end=6)),
}
ANCHORS = GENERATOR.uniform(0.3, 0.6, (40, 4)).astype(np.float32)


def edit_for(folder, layout, **settings):
    np.save(folder / "anchors.npy", ANCHORS)
    file = Attachment.of(str(folder / "anchors.npy")) if layout.are_offsets else None
    return AddSuppression(layout=asdict(layout), file=file, **{"min_score": 0.4, "overlap": 0.3} | settings)


def random_batch(model, batch):
    return {each.name: GENERATOR.random(each.sized(batch), np.float32) for each in signature_of(model).inputs}


@pytest.mark.sweep(3)
@pytest.mark.parametrize("kind", LAYOUTS)
def test_each_sample_gets_the_boxes_that_numpy_finds(tmp_path, kind):
    model, layout = network(tmp_path, LAYOUTS[kind][0], opset=11), LAYOUTS[kind][1]
    after, evidence = edited(model, edit_for(tmp_path, layout))
    mark_row_mixing(after)
    assert evidence.verdict == "same" and signature_of(after).fixed_batch is None
    inputs = random_batch(model, 3)
    raw, found = Reference(model).run(inputs), Reference(after).run(inputs)
    assert list(found)[4:] == (["found_indices", "boxes"] if kind == "masks" else [])
    for row in range(3):
        candidates = layout.decode({name: array[row] for name, array in raw.items()}, 0.4, ANCHORS)
        wanted = suppressed(candidates, 0.3)
        count = found["found_count"][row]
        assert 0 < count == len(wanted) < len(candidates)
        np.testing.assert_allclose(found["found_boxes"][row, :count], wanted.corners, atol=1e-6)
        np.testing.assert_allclose(found["found_scores"][row, :count], wanted.scores, atol=1e-6)
        np.testing.assert_array_equal(found["found_classes"][row, :count], wanted.classes)
        assert (found["found_scores"][row, count:] < 0.4).all()


def test_the_new_outputs_have_sizes_where_only_the_file_declares_those_of_the_old(tmp_path):
    text = "g (float[1,7,40] a) => (float[1,7,40] boxes) { own = Shape(a)  same = Abs(own)  boxes = Reshape(a, same) }"
    after, _ = edited(network(tmp_path, text), edit_for(tmp_path, LAYOUTS["v8"][1], max_boxes=5))
    assert [each.shape for each in signature_of(after).outputs] == [(1, 5, 4), (1, 5), (1, 5), (1,)]


@pytest.mark.parametrize(
    ("first", "others", "reading"),
    [(5, -1, "a softmax with the background first"), (-0.01, -6, "a softmax"), (-4, -5, "sigmoids with no background")],
)
def test_logits_are_read_as_their_values_say_and_the_evidence_tells_how(tmp_path, first, others, reading):
    logits = np.tile(np.float32([first, others, others]), (1, 40, 1))
    layout = layout_of({"boxes": np.tile(np.float32([0, 0, 1, 1]), (1, 40, 1)), "scores": logits}, None)
    evidence = edited(network(tmp_path, SSD), edit_for(tmp_path, layout))[1]
    assert evidence.verdict == "same" and f"'boxes' as corners, and 'scores' as logits for {reading}" in str(evidence)


def test_the_evidence_shows_a_wrong_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(add_suppression, "SIZE_UNIT", 0.21)
    assert edited(network(tmp_path, SSD), edit_for(tmp_path, LAYOUTS["anchors"][1]))[1].verdict == "different"


def test_generated_code_gives_what_the_operator_does_also_for_few_boxes_or_none(tmp_path):
    model = network(tmp_path, LAYOUTS["masks"][0])
    after, _ = edited(model, edit_for(tmp_path, LAYOUTS["masks"][1], max_boxes=4))
    assert find_blockers(after, TARGETS["c"]) == find_blockers(after, TARGETS["ort-cpu"]) == ()
    engine = build(after, TARGETS["c"], tmp_path / "engine", batch=4, autotune=False, instructions="portable")
    inputs = random_batch(model, 4)
    inputs["a"][1, 4:6, 2:], inputs["a"][2, 4:6], inputs["a"][3, 4:6, 5] = 0, 0, np.nan
    with engine.open() as runner:
        actual = runner.run(inputs)
    for name, expected in Reference(after).run(inputs).items():
        np.testing.assert_allclose(actual[name], expected, atol=1e-6, err_msg=name)
    assert actual["found_count"][[0, 2]].tolist() == [4, 0] and not actual["found_boxes"][2].any()


def test_the_command_follows_the_project_and_the_bundle_keeps_the_classes_names(tmp_path):
    text = """g (float[1,3,8,8] image) => (float[1,48,4] boxes, float[1,48,3] scores) {
        boxes = Reshape(image, shape) logits = MatMul(boxes, w) scores = Softmax(logits) }"""
    source = write_network(tmp_path / "n.onnx", text, {"shape": [1, 48, 4], "w": GENERATOR.normal(size=(4, 3))})
    workbench("new", source, "-o", project := tmp_path / "p.wbproj")
    np.save(tmp_path / "anchors.npy", GENERATOR.uniform(0.3, 0.6, (48, 4)))
    words = "suppress", project, "--anchors", tmp_path / "anchors.npy"
    assert "max_boxes" in workbench(*words, "--max-boxes", "0", status=2).stderr
    assert "(score 0.5, overlap 0.45, up to 7 boxes). Same outputs." in workbench(*words, "--max-boxes", "7").stdout
    assert '"location": "anchors.npy"' in project.read_text()
    with Workspace(project) as workspace:
        with pytest.raises(InputError, match="already gives a list"):
            workspace.add_suppression().result()
        workspace.set_class_names(["background", "cat", "dog"]).result()
        workspace.build("ort-cpu", name="e").result()
        workspace.export("e", tmp_path / "bundle").result()
        workspace.remove_edit().result()
        with pytest.raises(InputError, match=r"--anchors FILE\.npy"):
            workspace.add_suppression().result()
    found = imported(tmp_path / "bundle").predict(3 * GENERATOR.normal(size=(3, 8, 8)).astype(np.float32))
    assert {(box.index, box.name) for box in found.boxes} == {(0, "cat"), (1, "dog")}


def test_a_network_that_is_no_detector_is_refused(workspace, tmp_path):
    small_networks.policy(tmp_path)
    workspace.set_source(tmp_path / "network.onnx").result()
    with pytest.raises(InputError, match=r"not an SSD's boxes and scores.*'action' \(N × 2\)"):
        workspace.add_suppression().result()
