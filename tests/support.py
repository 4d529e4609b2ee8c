"""What tests share: small networks, files made by other people, and the command line."""

import io
import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import psutil
import pytest

from workbench.base.files import sha256_of
from workbench.cli.app import run
from workbench.cli.parser import parser_for
from workbench.network.importers.onnx_file import read_onnx

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"


def real_file(name):
    """A network or a dataset made by other people, which the repository does not hold. Skips if it is absent."""
    path = Path(os.environ.get("WORKBENCH_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"needs {name}: set WORKBENCH_TEST_DATA to the folder of third-party test files")
    return path


def write_network(path, text, weights=None, opset=17, domains=()):
    """Save a graph written in ONNX's text form, with `weights` as its initializers."""
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]>\n{text}")
    for name, array in (weights or {}).items():
        array = np.asarray(array)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


def network(folder, text, weights=None, **versions):
    """The same, as the workbench reads it."""
    return read_onnx(write_network(folder / "network.onnx", text, weights, **versions))


def workers():
    """This process's living descendants, without the templates that workers are forked from."""
    found = set()
    for each in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # A zombie too: it has ended, and has no command line.
            if "workbench.jobs.fork_server" not in each.cmdline() or each.ppid() != os.getpid():
                found.add(each)
    return found


def list_files(bundle):
    """Give a bundle that a backend alone has filled the manifest that its ctest reads. It leaves out the vectors."""
    files = {path.name: sha256_of(path) for path in bundle.iterdir() if path.suffix in (".bin", ".h")}
    (bundle / "manifest.json").write_text(json.dumps({"files": files}))


def parsed(words):
    """The values that a command's function would get, without running it. Bad usage raises."""
    return parser_for(words[0]).make_context(words[0], list(map(str, words[1:]))).params


def _called(words, cwd):
    out, err = io.StringIO(), io.StringIO()
    with chdir(cwd or "."), redirect_stdout(out), redirect_stderr(err):
        status = run(words[1:])
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def workbench(*arguments, status=0, cwd=None, own_process=False):
    """Run a command. With --json, returns the parsed object.

    It is called in this process, which saves two seconds of imports, unless `own_process` or --whole-sweeps is given.
    """
    words = ["workbench", *map(str, arguments)]
    if own_process or os.environ.get("WORKBENCH_TEST_OWN_PROCESSES"):
        done = subprocess.run([sys.executable, "-m", *words], capture_output=True, encoding="utf-8", cwd=cwd)
    else:
        done = _called(words, cwd)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert "unexpectedly" not in done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done
