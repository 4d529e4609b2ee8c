"""A question about the data can come from any job."""

import numpy as np
from PySide6.QtWidgets import QApplication

from tests.support import write_network


def test_a_question_that_a_validation_raises_leads_to_the_data_page(user, tmp_path):
    (tmp_path / "set").mkdir()
    for number in range(3):
        np.save(tmp_path / "set" / f"{number}.npy", np.arange(8.0)[None] * number)
    user.open(write_network(tmp_path / "n.onnx", "g (float[N,1,T] x) => (float[N,1,T] y) { y = Neg(x) }"))
    user.document.workspace.set_data(validation=tmp_path / "set").result()
    user.document.workspace.set_shapes({"x": (1, 1, 4)}).result()
    user.go_to("Build")
    user.click("Build", user.page)
    user.click("Validate")
    assert "has been given the shape 1 × 4" in user.page.banner.text and "--crop" not in user.page.banner.text
    assert user.status("Data") == ("attention", "needs an answer")
    assert user.window.jobs_bar.message.text() == "Validate · needs an answer"
    user.click("Export…", user.window.rail)
    for name in ("Use the defaults", "Export", "Answer on the Data page"):
        user.click(name)
    assert QApplication.activeModalWidget() is None
    user.click("Use this")
    assert user.status("Data")[0] == "done"
    user.go_to("Build")
    assert user.page.banner.isHidden()
    user.click("Validate")
    assert user.document.engine.grade.quality == "good"
