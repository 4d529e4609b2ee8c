import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from tests.ranges.networks import TAGGER, weights_for
from tests.support import write_network


def field(user, name):
    return next(x for x in user.page.details.findChildren(QLineEdit) if x.accessibleName() == name and x.isVisible())


def test_a_range_is_set_on_the_network_page_and_measured_at_several_sizes(user, tmp_path):
    user.open(write_network(tmp_path / "tagger.onnx", TAGGER, weights_for(TAGGER), opset=18))
    user.document.select(("input", "x"))
    user.settle()
    user.type(field(user, "T, to"), 20)
    assert field(user, "Shape").text() == "N × 1:20 × 6"
    user.type(field(user, "T, from"), 30)
    user.click("Set", user.page.details)
    assert "holds no size" in user.text_in(user.page.banner)
    user.type(field(user, "Shape"), "N x 2:20 x 6")
    assert field(user, "T, from").text() == "2"
    user.qtbot.keyClick(field(user, "T, to"), Qt.Key.Key_Return)
    user.settle()
    assert user.document.summary.inputs[0].shape == ("N", "T=2:20", 6)
    assert (field(user, "Shape").text(), field(user, "T, to").text()) == ("N × 2:20 × 6", "20")

    np.savez(tmp_path / "data.npz", *(np.random.default_rng(n).normal(size=(n, 6)) for n in (2, 7, 20)))
    user.document.workspace.set_data(calibration=tmp_path / "data.npz").result()
    user.document.workspace.build("ort-cpu").result()
    user.go_to("Measure")
    user.click("Measure all")
    user.page.views.show_view("Latency")
    user.settle()
    cards = user.page.tab.cards
    assert cards["latency"].isVisible() and not cards["size-latency"].isVisible()
    user.page.tab.by_size.click()
    user.settle()
    assert cards["size-latency"].isVisible() and not cards["latency"].isVisible()
    assert [point.x for _, point in cards["size-error"].plot.marks] == [2, 7, 20]
    assert len(cards["size-latency"].plot.marks) == 4
    assert user.page.minimumSizeHint().width() <= user.page.width()
