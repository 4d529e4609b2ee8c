"""The peak memory of calibrating ResNet-50, over all of the workbench's processes together.

python -m tests.benchmarks.calibration_memory FOLDER
"""

import sys
from contextlib import suppress

import psutil

from workbench import Workspace


def main(folder):
    with Workspace() as workspace:
        workspace.set_source("pretrained:resnet50")
        data = workspace.set_data(calibration=folder).result()
        job, peaks = workspace.calibrate(), {}
        while not job.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                fifth = min(5 * job.progress.done // data.calibration.count, 4)
                peaks[fifth] = max(peaks.get(fifth, 0), sum(process.memory_info().rss for process in family))
        job.result()
    print(f"{data.calibration}. GB in each fifth of them:", *(f"{peaks[fifth] / 1e9:.2f}" for fifth in sorted(peaks)))


if __name__ == "__main__":
    main(sys.argv[1])
