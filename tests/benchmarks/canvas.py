"""How soon a 5,000-layer graph is on screen, and how long a frame takes while it is panned.

python -m tests.benchmarks.canvas
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QApplication

from workbench.network.importers.builder import NetworkBuilder
from workbench.network.serialization import write_onnx
from workbench_ui.responsiveness import GarbageCollector
from workbench_ui.window import Window

BLOCKS = 1250


def write(path):
    net, generator = NetworkBuilder("deep"), np.random.default_rng(0)
    x = net.input("x", [8])
    for number in range(BLOCKS):
        weights = net.weight(f"w{number}", generator.standard_normal((8, 8), np.float32))
        branch = net.append("Tanh", f"tanh{number}", [net.append("MatMul", f"fc{number}", [x, weights])])
        x = net.append("Relu", f"relu{number}", [net.append("Add", f"add{number}", [x, branch])])
    net.output(x)
    write_onnx(net.model(), path)


def main():
    application = QApplication([])
    GarbageCollector(application)

    def wait_until(condition):
        while not condition():
            application.processEvents()
            time.sleep(0.002)

    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_SETTINGS"] = str(Path(folder) / "window.json")
        write(path := Path(folder) / "deep.onnx")
        window = Window()
        window.showNormal()
        window.resize(1280, 720)
        wait_until(lambda: not window.document.jobs.active)
        start = time.perf_counter()
        window.files.open(str(path))
        wait_until(lambda: window.document.summary is not None)
        view = window.page.canvas.view
        view.viewport().repaint()
        print(f"{len(view.boxes) - 2} layers on screen after {time.perf_counter() - start:.2f} s")
        wait_until(lambda: not window.document.jobs.active)
        print(f"Checked for every target after {time.perf_counter() - start:.1f} s")
        for zoom in (1, 0.3, 0.05):
            view.set_zoom(zoom)
            frames = []
            for step in range(200):
                start = time.perf_counter()
                view.look_at(QPointF(view.extent.center().x(), view.extent.center().y() + 20 * step / zoom))
                application.processEvents()
                frames.append(1000 * (time.perf_counter() - start))
            print(
                f"Zoom {zoom}: a frame takes {np.median(frames):.1f} ms, and at p99 {np.percentile(frames, 99):.1f} ms"
            )
        window.close()


if __name__ == "__main__":
    main()
