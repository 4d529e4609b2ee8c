"""How soon the Try page answers a slider, and the longest that each of its actions stalls the window.

xvfb-run -a -s "-screen 0 1280x720x24" python -m tests.benchmarks.try_page

A slider's time runs from its move until the bars have been painted with the new answer of the network and of an int8
engine, while the sweep follows. The status is 1 if the slowest move takes over 50 ms, or an action stalls for 100 ms.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from PySide6.QtCore import QEvent, QEventLoop, QObject, QTimer
from PySide6.QtWidgets import QApplication

from tests.benchmarks.window_tour import Tour
from tests.support import write_network
from workbench.viewmodel import DatasetSample
from workbench_ui import app
from workbench_ui.window import Window

LIMIT_MS, MOVES, BETWEEN_MOVES_MS = 50, 100, 16
OBSERVATIONS, HIDDEN, ACTIONS, PHOTO = 48, 256, 12, (4000, 3000)


def policy(folder):
    text = f"""policy (float[n, {OBSERVATIONS}] observation) => (float[n, {ACTIONS}] action) {{
        a = MatMul(observation, w1)  b = Relu(a)  c = MatMul(b, w2)  d = Relu(c)  e = MatMul(d, w3)  action = Tanh(e)
    }}"""
    sizes, generator = (OBSERVATIONS, HIDDEN, HIDDEN, ACTIONS), np.random.default_rng(0)
    weights = {f"w{n + 1}": generator.normal(0, sizes[n] ** -0.5, sizes[n : n + 2]) for n in range(3)}
    return write_network(folder / "policy.onnx", text, weights)


def segmenter(folder):
    text = """segmenter (float[n, 3, 512, 512] image) => (float[n, 21, 512, 512] mask) {
        scores = Conv<pads = [1, 1, 1, 1]>(image, w)  mask = Softmax<axis = 1>(scores)
    }"""
    return write_network(folder / "segmenter.onnx", text, {"w": np.random.default_rng(0).normal(size=(21, 3, 3, 3))})


class Stopwatch(QObject):
    """Ends its loop once the bars have been painted with the answer for what the fields hold."""

    def __init__(self, page):
        super().__init__()
        self.page, self.loop = page, QEventLoop()
        page.view.bars.bars.installEventFilter(self)

    def eventFilter(self, watched, event):
        shown = self.page.answer.sample.rows["observation"][0]
        if event.type() == QEvent.Type.Paint and np.array_equal(shown, np.float32(self.page.fields.values)):
            QTimer.singleShot(0, self.loop.quit)
        return False

    def move(self, slider, position):
        start = time.perf_counter()
        slider.setValue(position)
        self.loop.exec()
        return 1000 * (time.perf_counter() - start)


def make_photos(folder):
    folder.mkdir()
    for seed in range(2):
        noise = np.random.default_rng(seed).integers(0, 256, (60, 80, 3), np.uint8)
        Image.fromarray(noise).resize(PHOTO, Image.Resampling.BICUBIC).save(folder / f"{seed}.jpg")


class TryTour(Tour):
    @property
    def is_idle(self):
        requests = getattr(self.window.page, "requests", None)
        return super().is_idle and (requests is None or requests.is_idle)

    def begin(self, network, prepare):
        self.do("Open a network", lambda: self.window.files.open(str(network)))
        for job in prepare(self.document.workspace):
            self.do("Prepare the project", lambda job=job: self.document.jobs.watch(job, None, sys.exit))
        self.run("try")
        return self.window.page

    def slide(self, title):
        page, pause, times = self.window.page, QEventLoop(), []
        stopwatch, self.doing = Stopwatch(page), f"Move a slider {title}"
        for position in np.random.default_rng(len(title)).permutation(np.arange(1, 500, 2))[:MOVES].tolist():
            times.append(stopwatch.move(page.fields.rows[5].slider, position))
            QTimer.singleShot(BETWEEN_MOVES_MS, pause.quit)
            pause.exec()
        page.view.bars.bars.removeEventFilter(stopwatch)
        median, most, slowest = np.percentile(times, (50, 95, 100))
        print(f"A slider {title}: median {median:.1f} ms, 95% within {most:.1f} ms, slowest {slowest:.1f} ms.")
        return slowest

    def policy(self):
        def prepare(workspace):
            return workspace.make_up_data(default=(-1, 1)), workspace.build("ort-cpu", "int8", plain=True)

        page = self.begin(policy(self.scratch), prepare)
        slowest = [self.slide("beside a sweep")]
        self.do("Choose a map", lambda: page.view.sweep.second.setCurrentIndex(2))
        slowest.append(self.slide("beside a map"))
        self.do("Choose a row", lambda: self.document.open_in_try(DatasetSample("validation", 7)))
        self.tabs(page)
        self.keeps_building = True
        self.do("Start a build", lambda: None, until=lambda: self.builds)
        slowest.append(self.slide("beside a map and builds"))
        self.keeps_building = False
        self.do("End the builds", lambda: None, until=lambda: self.build.has_ended)
        return max(slowest)

    def pictures(self):
        folder = self.scratch / "photos"
        for network, preset in (("pretrained:resnet18", None), (segmenter(self.scratch), "unit")):

            def prepare(workspace, preset=preset):
                return workspace.set_data(calibration=folder, preprocess=preset), workspace.build("ort-cpu")

            page = self.begin(network, prepare)
            self.do("Drop a photo of 12 million pixels", lambda page=page: page.take([folder / "1.jpg"]))
            self.click("Zoom in", "Show the whole picture")
            self.do("Move the threshold", lambda page=page: page.view.picture.threshold.setValue(40))
            self.tabs(page)
            self.do("Select a layer", lambda: self.document.select_layers([self.document.summary.layers[1].name]))
            self.run("dark")
            self.run("light")

    def tabs(self, page):
        for title in ("Values", "Layers", "Answer"):
            self.do(f"The tab {title}", lambda title=title: page.view.show_tab(title))


def main():
    def in_place_of_the_user(application):
        (window,) = [each for each in application.topLevelWidgets() if isinstance(each, Window)]
        while not window.windowHandle().isExposed():
            application.processEvents()
        tour = TryTour(window, None, Path(scratch))
        try:
            tour.do("Start", lambda: None)
            slowest = tour.policy()
            tour.pictures()
        finally:
            status = tour.report()
            window.document.shut_down()
        return int(status or slowest > LIMIT_MS)

    with tempfile.TemporaryDirectory() as scratch:
        make_photos(Path(scratch) / "photos")  # Before the window, whose thread would be charged for it.
        os.environ["WORKBENCH_SETTINGS"] = str(Path(scratch) / "window.json")
        os.environ["WORKBENCH_STATE"] = str(Path(scratch) / "state")  # Apart from the user's unsaved work.
        QApplication.exec = in_place_of_the_user
        return app.main([])


if __name__ == "__main__":
    sys.exit(main())
