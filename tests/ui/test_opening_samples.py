"""A click on a sample opens that very sample in Try, whatever has been skipped or held out before it."""

import numpy as np
from PySide6.QtWidgets import QApplication

from tests.predict.networks import GAINS, policy
from tests.support import write_network
from tests.ui.test_differences import click_item
from tests.ui.test_train_page import needs_pytorch, show_tab
from tests.ui.test_try_page import answered

ROWS = np.random.default_rng(0).normal(size=(80, 3)).round(2)


def table(path, rows, headings):
    np.savetxt(path, rows, delimiter=",", header=headings, comments="")
    return path


def assert_tried(user, name):
    """The first row is line 2."""
    sample = answered(user).sample
    assert user.window.rail.buttons["Try"].isChecked() and sample.name.endswith(name)
    np.testing.assert_allclose(sample.rows["x"][0], ROWS[int(name.removeprefix("line ")) - 2], rtol=1e-6)


def test_from_data_measure_and_a_comparison(user, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MAX_TIMING_S", "0.1")
    rows = np.column_stack([ROWS[:, ::-1], ROWS.sum(axis=1)])
    rows[[0, 5], 1] = np.nan
    user.open(policy(tmp_path))
    workspace, log = user.document.workspace, table(tmp_path / "log.csv", rows, "c,b,a,reward")
    workspace.set_data(calibration=log, columns="a,b,c", skip_bad=True, hold_out=0.5).result()
    workspace.build("ort-cpu", "int8", plain=True).result()
    workspace.validate().result()
    for purpose in ("calibration", "validation"):
        user.go_to("Data")
        user.page.browser.show_purpose(purpose)
        user.settle()
        name = user.page.browser.table.model().index(6, 0).data()
        click_item(user, user.page.browser.table, 6)
        assert_tried(user, name)
    user.go_to("Measure")
    name = user.page.tab.view.samples.samples[1].name
    click_item(user, user.page.tab.view.samples, 1)
    assert_tried(user, name)

    user.go_to("Measure")
    user.click("Compare…")
    dialog, text = (
        QApplication.activeModalWidget(),
        "g (float[n, 3] x) => (float[n, 2] action) { action = MatMul(x, w) }",
    )
    other = write_network(tmp_path / "other.onnx", text, {"w": 2 * GAINS})
    (apart := tmp_path / "apart").mkdir()
    np.save(apart / "x.npy", ROWS.astype(np.float32))
    dialog.form.show_arguments({"other": str(other), "data": str(apart)})
    user.click("Compare")
    click_item(user, dialog.view.samples, 0)
    worst = np.abs(ROWS @ GAINS).max(axis=1).argmax()
    np.testing.assert_allclose(answered(user).sample.rows["x"][0], ROWS[worst], rtol=1e-6)
    user.click("The previous sample")
    np.testing.assert_allclose(answered(user).sample.rows["x"][0], ROWS[worst - 1], rtol=1e-6)


@needs_pytorch
def test_from_the_training_data_and_the_mistakes_of_a_run_that_is_undone(user, tmp_path):
    user.open(policy(tmp_path))
    user.go_to("Train")
    page = user.page
    page.take(table(tmp_path / "log.csv", np.column_stack([ROWS, ROWS[:, :2]]), "a,b,c,action[0],action[1]"))
    user.settle()
    name = page.data.samples.item(9).text().partition(":")[0]
    click_item(user, page.data.samples, 9)
    assert_tried(user, name)

    user.go_to("Train")
    page.form.numbers["epochs"].setText("1")
    user.click("Train", page)
    user.click("Undo", page)
    show_tab(user, "Mistakes")
    name = page.mistakes.samples.item(1).text().partition(":")[0]
    click_item(user, page.mistakes.samples, 1)
    assert_tried(user, name)
