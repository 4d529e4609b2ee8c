"""How soon the window appears, and the longest that each action stalls it with ResNet-50 open and builds running.

xvfb-run -a -s "-screen 0 1280x720x24" python -m tests.benchmarks.window [FOLDER]

FOLDER keeps the measured ResNet-50 project for the next run. The status is 1 if a limit is passed.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workbench import Workspace
from workbench.network.builtin import SAMPLES

LAUNCHES, LAUNCH_LIMIT_S, IMAGES = 5, 1.5, 8

# The real `workbench` command, which ends once its window has been shown and painted.
UNTIL_PAINTED = """
import runpy, time
from PySide6.QtWidgets import QApplication

def until_painted(application):
    (window,) = [each for each in application.topLevelWidgets() if each.isVisible()]
    while not window.windowHandle().isExposed():
        application.processEvents()
    application.processEvents()
    print(time.time(), time.thread_time(), flush=True)
    window.close()
    return 0

QApplication.exec = until_painted
runpy.run_module("workbench", run_name="__main__")
"""


def prepare(project):
    """Every page and tab has something to show."""
    images = project.parent / "images"
    images.mkdir(parents=True, exist_ok=True)
    for image in sorted((SAMPLES / "digits" / "calibration").glob("*.png"))[:IMAGES]:
        shutil.copy(image, images)
    with Workspace() as workspace:
        workspace.set_source("pretrained:resnet50").result()
        workspace.set_data(calibration=images).result()
        names = [workspace.build("ort-cpu", precision).result().name for precision in ("fp32", "int8")]
        workspace.effects().result()
        workspace.validate().result()
        workspace.bench().result()
        workspace.bench().result()
        for name in names:
            workspace.explain(name).result()
        workspace.bench_batches(names[-1], [1, 2]).result()
        workspace.save(project)


def launch():
    start = time.time()
    said = subprocess.run([sys.executable, "-c", UNTIL_PAINTED], stdout=subprocess.PIPE, text=True, check=True).stdout
    painted, cpu = map(float, said.split())
    return painted - start, cpu


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WORKBENCH_SETTINGS"] = str(Path(scratch) / "window.json")
        os.environ["WORKBENCH_STATE"] = str(Path(scratch) / "state")  # Apart from the user's unsaved work.
        project = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve() / "resnet50.wbproj"
        if not project.exists():
            prepare(project)
        walls, cpus = zip(*(launch() for _ in range(LAUNCHES)), strict=True)
        print(
            f"The window appears after {statistics.median(walls):.2f} s ({min(walls):.2f} to {max(walls):.2f} over "
            f"{LAUNCHES} launches), of which its thread computes for {statistics.median(cpus):.2f} s.",
            flush=True,
        )
        # In a process that has imported and built nothing yet, so that first visits cost what they cost a user.
        tour = subprocess.run([sys.executable, "-m", "tests.benchmarks.window_tour", project, scratch])
    return int(tour.returncode != 0 or statistics.median(walls) > LAUNCH_LIMIT_S)


if __name__ == "__main__":
    sys.exit(main())
