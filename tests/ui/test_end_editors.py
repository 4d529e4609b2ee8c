"""Making an input a constant, and adding suppression, in the window."""

import numpy as np
from PySide6.QtWidgets import QLabel, QLineEdit

from tests.support import write_network

DETECTOR = """g (float[1,3,8,8] image, float gain) => (float[1,6,32] table) {
    a = Mul(image, gain) b = Reshape(a, shape) table = Sigmoid(b) }"""


def field(user, name):
    fields = user.page.details.findChildren(QLineEdit)
    return next(each for each in fields if each.isVisible() and each.accessibleName() == name)


def test_an_input_becomes_a_constant_and_a_detector_gets_its_suppression(user, tmp_path):
    user.open(write_network(tmp_path / "n.onnx", DETECTOR, {"shape": np.array([1, 6, 32])}))
    user.document.select(("input", "gain"))
    user.settle()
    user.type(field(user, "Constant value"), "two")
    user.click("Make constant")
    assert "'two', which is not a number" in user.page.banner.text
    user.type(field(user, "Constant value"), "2.5")
    user.click("Make constant")
    user.document.select(None)
    user.settle()
    user.type(field(user, "Most boxes"), "5")
    user.click("Add to the graph")
    summary = user.document.summary
    assert ([each.name for each in summary.inputs], summary.outputs[0].shape) == (["image"], (1, 5, 4))
    assert "Add to the graph" not in user.text_in(user.page.details)
    user.go_to("Repair")
    assert user.cells(user.page.edits) == [
        ["1.  Make gain the constant 2.5", "Same outputs"],
        ["2.  Add decoding and suppression (score 0.5, overlap 0.45, up to 5 boxes)", "Same outputs"],
    ]


def test_a_cache_is_no_table_of_boxes_and_its_long_shape_leaves_room_for_its_name(user, tmp_path):
    text = """g (float[N,4,P,8] past, float[N,4,1,8] key) => (float[N,4,Concatpresent_dim_2_as_exporters_name_it,8] now)
        { now = Concat<axis=2>(past, key) }"""
    user.open(write_network(tmp_path / "n.onnx", text))
    assert "Add to the graph" not in user.text_in(user.page.details)
    name = next(each for each in user.page.details.findChildren(QLabel) if each.text() == "now" and each.isVisible())
    assert name.width() >= name.fontMetrics().horizontalAdvance("now")
