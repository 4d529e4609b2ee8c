"""The Train page, with real trainings of small networks."""

import json
import shlex
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from tests.support import write_network
from tests.training.forks import forks_with_pytorch  # noqa: F401
from tests.ui.test_accessibility import faults_in
from tests.ui.test_desktop_habits import drop
from workbench.viewmodel import pytorch

needs_pytorch = pytest.mark.skipif(not pytorch.is_installed(), reason="The extra train is not installed.")
PETALS = {"<b>aster": 2, "daisy": 8, "tulip": 3}


def flower(petals, seed):
    generator, picture = np.random.default_rng(seed), Image.new("L", (56, 56))
    centre = 28 + generator.uniform(-3, 3, 2)
    for angle in 2 * np.pi * np.arange(petals) / petals + generator.uniform(-0.15, 0.15):
        tip = centre + generator.uniform(15, 21) * np.array([np.sin(angle), -np.cos(angle)])
        ImageDraw.Draw(picture).line([*centre, *tip], 255, 4)
    return picture


@pytest.fixture
def flowers(tmp_path):
    for name, petals in PETALS.items():
        folder = tmp_path / "flowers" / (name if sys.platform != "win32" else name.strip("<b>"))
        folder.mkdir(parents=True)
        for index in range(10):
            flower(petals, index).save(folder / f"{index}.png")
    return tmp_path / "flowers"


def press_main(user, text, **options):
    assert user.page.main_button.text() == text
    user.click(text, user.page, **options)


def show_tab(user, name):
    for _ in range(4):
        if user.page.tabs.tabText(user.page.tabs.currentIndex()) != name:
            user.qtbot.keyClick(user.page.tabs, Qt.Key.Key_Left if name == "Data" else Qt.Key.Key_Right)
    user.settle()
    assert not list(faults_in(user.window))


@needs_pytorch
def test_from_launch_a_folder_of_flowers_becomes_a_bundle_that_names_them_in_twelve_clicks(user, flowers, tmp_path):
    user.click("Digit classifier")
    user.go_to("Train")
    user.will_answer(flowers)
    press_main(user, "Choose data…")
    user.clicks += 2  # The folder, and the dialog's button.
    assert user.page.data.summary.text() == "3 classes, with 24 samples to learn from and 6 held out"
    user.page.form.numbers["epochs"].setText("25")  # Only to keep the test short.
    press_main(user, "Train")
    assert user.page.headline.title.text() == "Top-1 100.0% on 6 held-out samples"
    assert user.status("Train") == ("done", "top-1 100.0%")
    while not user.document.workspace.engines:
        user.click(user.page.main_button.text(), user.page)
    user.click("Export…", user.window.rail)
    user.click("Use the defaults")
    user.click("Export")
    assert user.clicks <= 12
    user.click("Done")
    flower(PETALS["daisy"], 99).save(tmp_path / "new.png")
    (script,) = tmp_path.glob("*/run.py")
    said = subprocess.run([sys.executable, script, "--image", "new.png"], capture_output=True, text=True, check=True)
    assert said.stdout == "new.png: class 1 (daisy)\n"


@needs_pytorch
@pytest.mark.filterwarnings("ignore:Function. .QDrag")
def test_a_run_is_stopped_resumed_looked_into_saved_undone_and_taken_up_again(user, flowers, tmp_path):
    user.click("Digit classifier")
    user.go_to("Train")
    page, workspace = user.page, user.document.workspace
    (flowers / "daisy" / "0.png").rename(tmp_path / "0.png")
    (flowers / "daisy" / "0.png").write_text("no picture")
    drop(user, page.details, flowers)
    assert "daisy/0.png cannot be read as an image" in user.text_in(page.data)
    (tmp_path / "0.png").replace(flowers / "daisy" / "0.png")
    drop(user, page.data, flowers)
    assert page.data.samples.count() == 24

    user.click("Advanced", page)
    user.type(page.form.numbers["epochs"], "many")
    assert not page.main_button.isEnabled() and "epochs=many" in page.form.problem.text()
    user.type(page.form.numbers["epochs"], 9000)
    user.type(page.form.numbers["patience"], 0)
    (tmp_path / "other" / "daisy").mkdir(parents=True)
    (tmp_path / "other" / "tulip").mkdir()
    for seed, (name, petals) in enumerate([("tulip", 8), *[("daisy", 8), ("tulip", 3)] * 12], 60):
        flower(petals, seed).save(tmp_path / "other" / name / f"{seed}.png")
    user.will_answer(tmp_path / "other")
    user.click("Folder…", page.form.validation)
    user.click("Copy the main button’s command")
    options = ["--data", flowers, "--validation", tmp_path / "other", "--epochs", 9000, "--set", "patience=0"]
    assert shlex.split(QApplication.clipboard().text())[3:] == list(map(str, options))
    press_main(user, "Train", wait=False)
    user.wait_until(lambda: "curves" in vars(page) and page.curves.loss.plot.chart is not None)
    assert page.headline.title.text().startswith("Epoch ")
    press_main(user, "Stop")
    assert (user.status("Train"), workspace.trainings) == (("attention", "stopped"), ())
    done = workspace.stopped_training.progress.curves
    press_main(user, "Resume", wait=False)
    user.wait_until(lambda: (progress := workspace.training_progress) and len(progress.curves) > len(done))
    assert workspace.training_progress.curves[: len(done)] == done
    press_main(user, "Stop")
    user.type(page.form.numbers["epochs"], 25)
    user.will_answer(QMessageBox.StandardButton.Yes)
    user.click("Discard")
    assert workspace.stopped_training is None
    press_main(user, "Train")
    assert len(page.curves.score.plot.chart.series[1].points) == 25
    assert (user.status("Train")[1], page.main_button.text()) == ("top-1 96.0%", "Next: Build")
    assert page.facts.memory.plan.weights > 0

    show_tab(user, "Mistakes")
    assert page.mistakes.samples.item(0).text().startswith("daisy ")
    assert page.mistakes.samples.item(0).text().endswith("labelled tulip")
    page.mistakes.matrix.choose_cell(2, 2)
    user.settle()
    assert (page.mistakes.title.text(), page.mistakes.samples.count()) == ("12 samples of tulip, right", 12)
    user.click("Show the worst")
    page.mistakes.samples.setCurrentRow(0)
    user.qtbot.keyClick(page.mistakes.samples, Qt.Key.Key_Return)
    user.settle()
    assert user.window.rail.buttons["Try"].isChecked()
    user.wait_until(lambda: "60.png" in user.text_in(user.page))

    user.go_to("Train")
    user.will_answer(tmp_path / "trained.onnx")
    user.click("Save as ONNX…")
    names = {each.key: each.value for each in onnx.load(tmp_path / "trained.onnx").metadata_props}["names"]
    assert list(json.loads(names).values())[1:] == ["daisy", "tulip"]
    user.click("Undo", page)
    show_tab(user, "Runs")
    assert (user.status("Train"), user.cells(page.runs.table)[0][-1]) == (("to do", "optional"), "undone")
    user.click("Use this run")
    assert (len(workspace.trainings), user.cells(page.runs.table)[0][-1]) == (1, "in use")


def test_pytorch_is_installed_with_pip_on_the_users_click(user, tmp_path, monkeypatch):
    """A small wheel in a folder stands for the download."""
    monkeypatch.setattr(pytorch, "PACKAGE", "small_torch")
    monkeypatch.setattr(pytorch, "requirements", lambda: ["small_torch"])
    for name, value in {"NO_INDEX": 1, "FIND_LINKS": tmp_path, "TARGET": tmp_path / "site", "NO_CACHE_DIR": 1}.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.syspath_prepend(tmp_path / "site")
    user.open(write_network(tmp_path / "policy.onnx", "g (float[N,2] x) => (float[N,2] y) { y = Tanh(x) }"))
    user.go_to("Train")
    assert "Training needs PyTorch" in user.text_in(user.page)
    assert not any("PyTorch" in job.title for job in user.document.jobs.history)
    press_main(user, "Install PyTorch")
    assert "pip could not install PyTorch. ERROR" in user.page.banner.text
    with zipfile.ZipFile(tmp_path / "small_torch-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("small_torch.py", "")
        wheel.writestr("small_torch-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: small_torch\nVersion: 1\n")
        wheel.writestr("small_torch-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("small_torch-1.dist-info/RECORD", "")
    press_main(user, "Install PyTorch")
    assert (user.page.banner.text, user.page.main_button.text()) == ("PyTorch is installed.", "Choose data…")
    assert "Drop a table" in user.text_in(user.page)
