import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.compiler.networks import NETWORKS, example_of
from tests.targets.cudnn.helpers import Built, needs_no_gpu, needs_nvcc

pytestmark = needs_nvcc
# As if this Python's environment were active: it has CMake, and may have NVIDIA's wheels.
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, pytestconfig):
    """Exported, moved, and built with CMake for the oldest GPU generation. A policy needs the fewest kernels."""
    name = "byte_image" if pytestconfig.getoption("--whole-sweeps") else "policy"
    root, model = tmp_path_factory.mktemp("bundle"), NETWORKS[name]()
    built = Built(model, root / "engine", "fp16", 2, compute_capability="9.0")
    built.export(root / "exported", [example_of(model, 2, seed) for seed in range(3)], tolerance=5e-3)
    bundle = (root / "exported").rename(root / "another place")
    shutil.rmtree(built.folder)
    for command in (
        ["-S.", "-Bbuild", "-DCMAKE_CUDA_ARCHITECTURES=75", "-DCMAKE_C_FLAGS=-Wall -Wextra -pedantic"],
        ["--build", "build", "--parallel", str(os.cpu_count())],
    ):
        status, output = run("cmake", *command, cwd=bundle)
        assert status == 0 and "warning" not in output.lower(), output
    return bundle


@needs_no_gpu
def test_with_no_gpu_the_self_tests_say_what_is_missing(bundle):
    status, output = run("ctest", "--test-dir", "build", "--output-on-failure", cwd=bundle)
    assert status != 0 and "needs an NVIDIA GPU" in output
    script = "import engine, pathlib; engine.Engine(pathlib.Path())"
    assert "RuntimeError: This engine needs an NVIDIA GPU" in run(sys.executable, "-c", script, cwd=bundle)[1]


def test_the_check_of_the_machine_names_both_libraries_that_are_missing(bundle):
    script = "import engine, pathlib; engine.CUDNN_LIBRARY = 'none.so'; engine.cublas_library = lambda major: 'none.so'"
    status, output = run(sys.executable, "-c", f"{script}; print(*engine.problems(pathlib.Path()))", cwd=bundle)
    assert status == 0 and "cuBLASLt cannot be loaded" in output and "cuDNN 9 cannot be loaded" in output


@pytest.mark.gpu
def test_ctest_passes_and_notices_a_wrong_output(bundle):
    command = ("ctest", "--test-dir", "build", "--output-on-failure")
    status, output = run(*command, cwd=bundle)
    assert status == 0, output
    vectors = np.load(bundle / "vectors" / "output_0.npy")
    vectors[-1, -1, -1] += 0.02
    np.save(bundle / "vectors" / "output_0.npy", vectors)
    status, output = run(*command, cwd=bundle)
    assert status != 0 and "FAILED" in output
