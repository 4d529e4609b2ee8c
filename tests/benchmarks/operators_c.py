"""Runs all of ONNX's node tests through the `c` target, and lists the operators for docs/reference/operators.md.

python -m tests.benchmarks.operators_c [--pin]

It fails if a pinned test is refused. With --pin, those that have begun to pass are pinned too.
"""

import os
import sys
import tempfile
import textwrap
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx

from tests.compiler.node_tests import node_tests
from tests.targets.c.helpers import PASSING_NODE_TESTS, run_node_tests

TESTS_A_PROGRAM = 200


def main():
    tests, passed, refused = list(node_tests().values()), [], []
    for first in range(0, len(tests), TESTS_A_PROGRAM):
        with tempfile.TemporaryDirectory() as folder:
            taken, left = run_node_tests(tests[first : first + TESTS_A_PROGRAM], Path(folder))
        passed, refused = passed + taken, refused + left
    names = {test.name for test in passed}
    if dropped := set(PASSING_NODE_TESTS.read_text().split()) - names:
        sys.exit(f"These no longer pass: {', '.join(sorted(dropped))}")
    if "--pin" in sys.argv:
        PASSING_NODE_TESTS.write_text("".join(f"{name}\n" for name in sorted(names)))
    passing, refusing = ({test.op for test in group} for group in (passed, refused))
    print(f"onnx {onnx.__version__}: of {len(tests):,} tests, {len(passed):,} pass and {len(refused):,} are refused.")
    groups = {
        "Every test passes": passing - refusing,
        "Some are refused": passing & refusing,
        "All are refused": refusing - passing,
    }
    for title, operators in groups.items():
        print(
            f"\n{title} ({len(operators)}):", textwrap.fill(", ".join(sorted(operators, key=str.lower)), 120), sep="\n"
        )


if __name__ == "__main__":
    main()
