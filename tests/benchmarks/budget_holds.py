"""How budgets that are called met hold on fresh samples: whole searches on `ort-cpu`, each on its own draw of data.

python -m tests.benchmarks.budget_holds [--draws 20] [--samples 200] [--min-agreement 97] [--max-error SIZE]
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

from tests.precision.helpers import searched
from tests.search.networks import classifier, features
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import Reference
from workbench_resources.ort_cpu.engine import Engine


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--samples", type=int, default=200, help="to calibrate on, and as many to validate on")
    parser.add_argument("--min-agreement", type=float)
    parser.add_argument("--max-error", type=float)
    given = parser.parse_args()
    budget = {"min_agreement": given.min_agreement or (None if given.max_error else 97), "max_error": given.max_error}
    fresh = {"x": features(20_000, 999)}
    with tempfile.TemporaryDirectory() as scratch:
        model = read_onnx(classifier(Path(scratch, "network.onnx"), [1, 5, 2, 4, 1, 3, 6, 2]))
        expected = Reference(model).run(fresh)["y"]
        for seed in range(given.draws):
            folder = Path(scratch, str(seed))
            report = searched(folder, model, features(2 * given.samples, seed), **budget).report
            actual = Engine(folder, 1).run(fresh)["y"]
            line = f"{100 * (actual.argmax(1) == expected.argmax(1)).mean():.2f}% agreement"
            if given.max_error:
                line += f", and {(np.abs(actual - expected).max(1) > given.max_error).mean():.2%} beyond the error"
            print(f"Draw {seed}, {'met' if report.is_met else 'missed'} after {report.tried}: {line}", flush=True)


if __name__ == "__main__":
    main()
