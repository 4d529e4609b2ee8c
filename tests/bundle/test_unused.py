"""A bundle holds the code that its network uses, and no other. The compiler and Python say what that is."""

import re
import runpy

import numpy as np
import pytest

from tests.bundle.helpers import PASSED, engine_of, imported, run, self_test
from tests.targets.engines import build, residual_cnn
from workbench.targets.registry import target_named

POLICY = "g (float[N,4] x) => (float[N,2] y) { h = MatMul(x, a) r = Relu(h) y = MatMul(r, b) }"
WEIGHTS = {name: np.random.default_rng(0).normal(size=shape) for name, shape in (("a", (4, 16)), ("b", (16, 2)))}


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return engine_of(tmp_path_factory.mktemp("policy"), POLICY, WEIGHTS, target="c", threads=1)


def headers_that_are_compiled(bundle):
    sources = [path.relative_to(bundle) for path in bundle.rglob("*.c") if "model_repository" not in path.parts]
    rules = run("cc", "-MM", "-MG", *sources, cwd=bundle)
    return {name for name in re.findall(r"\S+\.h\b", rules) if (bundle / name).exists()}


@pytest.mark.sweep(2)
@pytest.mark.parametrize("form", ["python", "library", "mex", "triton"])
def test_a_policy_has_no_code_for_boxes_convolutions_or_threads(policy, tmp_path, form):
    files = set(policy.export(bundle := tmp_path / "bundle", form=form, package="net").files)
    assert {file for file in files if file.endswith(".h")} == headers_that_are_compiled(bundle)
    unused = {"boxes.py", "pictures.py", "triton_model.py", "winograd.h", "workers.c"}
    assert unused.isdisjoint(file.rpartition("/")[2] for file in files)
    assert {"predict.c", "self_test.c", "example.c", "host/timing.c", "host/check_files.cmake"} <= files
    assert ("answers.py" in files) == (form == "python")
    assert self_test(bundle)[-1] == PASSED
    if form == "python":
        x = np.float32([1, 2, 3, 4])
        expected = np.maximum(x @ WEIGHTS["a"], 0) @ WEIGHTS["b"]
        assert imported(bundle).predict(x).output == pytest.approx(expected, rel=1e-5)
    if form == "library":
        with pytest.raises(ValueError, match="no preprocessing for images"):
            runpy.run_path(str(bundle / "run.py"))["run_images"]([bundle / "a.png"], None, None)


@pytest.mark.sweep(1)
@pytest.mark.parametrize(("precision", "instructions"), [("int8", "portable"), ("fp32", "portable"), ("fp32", "auto")])
def test_a_convolutional_network_with_threads_keeps_its_kernels(tmp_path, precision, instructions):
    options = {"autotune": False, "threads": 2, "instructions": instructions}
    engine = build(residual_cnn(tmp_path), target_named("c"), tmp_path / "engine", precision, **options)
    files = set(engine.export(bundle := tmp_path / "bundle", form="library").files)
    assert {"kernels/conv.h", "host/workers.c", "host/system_threads.h"} <= files
    assert {file for file in files if file.endswith(".h")} == headers_that_are_compiled(bundle)
    assert "host/aarch64-linux.cmake" in files or instructions == "auto"
