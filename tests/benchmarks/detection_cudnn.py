"""The last layers of detectors on `cudnn`: the time of a run on the GPU and of each step, with equal outputs.

python -m tests.benchmarks.detection_cudnn [NAME...]
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from tests.benchmarks.detection_c import NETWORKS
from tests.compiler.networks import assert_close
from tests.targets.cudnn.helpers import Built
from workbench.base.formatting import duration
from workbench.network.reference.evaluator import Reference

# The other has an output whose size depends on the data.
NAMES = [name for name in NETWORKS if name != "suppression"]


def measure(name, folder):
    model, inputs = NETWORKS[name]()
    with Built(model, folder).open() as runner:
        assert_close(runner.run(inputs), Reference(model).run(inputs), 1e-6)
        print(f"{name}: {duration(median(runner.engine.time(inputs, 200)))} on the {runner.device_name}")
        for step in runner.profile(inputs, 9):
            print(f"  {duration(step.ms):>9}  {', '.join(step.layers)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    for name in parser.parse_args().names or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder))


if __name__ == "__main__":
    main()
