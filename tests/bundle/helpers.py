"""Bundles that are written in the test's own process, and the tools that take them further."""

import importlib.util
import io
import json
import os
import runpy
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from google.protobuf import text_format
from scipy.io import loadmat, savemat

from tests.support import network
from tests.targets.engines import build
from workbench.base.files import sha256_of
from workbench.data.samples import Samples
from workbench.network.reference.evaluator import Reference
from workbench.targets.registry import target_named

# As if this Python's environment were active: it has CMake, and may have NVIDIA's wheels.
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
CLIENT = importlib.util.find_spec("tritonclient")
needs_tritonclient = pytest.mark.skipif(
    CLIENT is None, reason="needs tritonclient, which can be installed with --no-deps"
)
PASSED, FAILED, NOT_CHECKED = "Self-test passed.", "Self-test FAILED.", "Self-test: not checked."
WARNINGS = "-Wall -Wextra -pedantic -Werror"


def run(*command, cwd, status=0, env=None):
    if not shutil.which(command[0], path=ENVIRONMENT["PATH"]) and "/" not in str(command[0]):
        pytest.skip(f"needs {command[0]}")
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=ENVIRONMENT | (env or {}), capture_output=True, text=True, check=False
    )
    assert done.returncode != 0 if status is None else done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def cmake(folder, *options):
    flags = [f"-DCMAKE_{language}_FLAGS={WARNINGS}" for language in ("C", "CXX")]
    run("cmake", "-S", ".", "-B", "build", "--no-warn-unused-cli", *flags, *options, cwd=folder)
    run("cmake", "--build", "build", cwd=folder)


def vendor_root(variable):
    if not os.environ.get(variable):
        pytest.skip(f"needs headers that no wheel has: set {variable} to a folder with include and lib")
    return os.environ[variable]


def engine_of(folder, text, weights=None, /, target="ort-cpu", precision="fp32", batch=1, **options):
    options |= {"autotune": False} if target == "c" else {}
    model = network(folder, text, weights)
    return build(model, target_named(target), folder / "engine", precision, batch, **options)


def answer_of(engine, inputs):
    return Reference(engine.model).run({name: np.asarray(array) for name, array in inputs.items()})


class Rows(Samples):
    """A dataset in memory."""

    def __init__(self, **arrays):
        self.arrays = {name: np.float32(x) if x.dtype == np.float64 else x for name, x in arrays.items()}
        self.count = len(next(iter(arrays.values())))

    def read(self, start, stop):
        return {name: array[start:stop] for name, array in self.arrays.items()}


def redo_hashes(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["files"] = {name: sha256_of(bundle / name) for name in manifest["files"]}
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def self_test(bundle):
    """What `run.py --self-test` prints, run in this process."""
    with redirect_stdout(printed := io.StringIO()):
        runpy.run_path(str(bundle / "run.py"))["check"](None, None, None)
    return printed.getvalue().splitlines()


def imported(bundle):
    """The Python package in a bundle's folder."""
    name = f"bundle_{abs(hash(bundle))}"
    spec = importlib.util.spec_from_file_location(name, bundle / "__init__.py")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


@cache
def schema():
    """By its path, since the package around it imports gRPC."""
    return SimpleNamespace(**runpy.run_path(str(Path(CLIENT.origin).parent / "grpc" / "model_config_pb2.py")))


def served(engine, folder, names=()):
    engine.export(folder / "bundle", names, form="triton", package="net")
    model = folder / "bundle" / "model_repository" / "net"
    return model, text_format.Parse((model / "config.pbtxt").read_text(), schema().ModelConfig())


def octave(folder, script, **variables):
    """The variables that the script leaves. `refusal(f)` gives the message of the error that `f` raises."""
    savemat(folder / "given.mat", variables)
    refusal = "function text = refusal(f), text = 'none'; try, f(); catch e, text = e.message; end, end;"
    run("octave-cli", "-qf", "--eval", f"{refusal} load given.mat; {script}; save -v7 left.mat", cwd=folder)
    return loadmat(folder / "left.mat")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


# No two of its axes are alike, so any that are swapped show.
IMAGE_NETWORK = """g (float[N,3,5,7] image) => (float[N,4,4,6] map, float[N,4] scores) {
    map = Conv(image, w)
    pooled = GlobalAveragePool(map)
    flat = Flatten(pooled)
    scores = Softmax(flat)
}"""
IMAGE_WEIGHTS = {"w": np.random.default_rng(0).standard_normal((4, 3, 2, 2))}
