"""Generated source is tied to the user's layers, whatever their names."""

import json

import numpy as np
import pytest

from tests.support import workbench, write_network
from tests.targets.engines import residual_cnn
from workbench.compiler.render.source_map import SOURCE_MAP_FILE
from workbench.network.passes.simplify import simplify
from workbench.network.shapes.inference import fix_batch
from workbench.targets.cudnn.generate import generate
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.spec import CudnnOptions

ODD = "a, b */"
TWINS = f"""g (float[1,64] x) => (float[1,64] y) {{
    ["{ODD}"] h = MatMul(x, v) [first_act] r = Relu(h) [same] s = Identity(r)
    [second] k = MatMul(s, w) [second_act] t = Relu(k) [last] y = Softmax(t) }}"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("source"), np.random.default_rng(0)
    source = write_network(folder / "n.onnx", TWINS, {name: generator.normal(size=(64, 64)) / 8 for name in "vw"})
    workbench("new", source, "-o", path := folder / "n.wbproj")
    workbench("build", path, "--target", "c", "--set", "autotune=false")
    return path


def test_a_layer_has_its_call_and_the_function_that_it_may_share(project):
    found = workbench("code", project, "--json")
    lines = found["text"].split("\n")
    assert found["file"] == "network.c" and "\0" not in found["text"]
    assert "network.h" in found["files"] and "kernels/winograd.h" not in found["files"]
    *_, function, call = (span for span in found["spans"] if ODD in span["layers"])
    assert call["layers"][:2] == [ODD, "first_act"] and "second" not in call["layers"]
    assert {ODD, "second"} <= set(function["layers"])
    assert (
        lines[call["first_line"] - 1].strip().startswith("case 0:") and lines[call["last_line"] - 1].strip() == "break;"
    )
    name = lines[call["first_line"]].strip().partition("(")[0]
    definition = lines[function["first_line"] - 1 : function["last_line"]]
    assert any(line.startswith(f"WB_FUNCTION void {name}(") for line in definition) and definition[-1] == "}"

    shown = workbench("code", project, "--layer", "last").stdout
    assert "case 2: /* last */" in shown and "case 0" not in shown
    assert "network_run(" in workbench("code", project, "--file", "network.h").stdout
    assert "Did you mean 'last'" in workbench("code", project, "--layer", "lsat", status=2).stderr
    assert "no file of c-fp32" in workbench("code", project, "--file", "../x", status=2).stderr


def test_cuda_is_mapped_for_library_calls_and_for_generated_kernels(tmp_path):
    model = simplify(residual_cnn(tmp_path, "128,128"))
    fix_batch(model, 1)
    generate({1: compile_for_cudnn(model).program}, tmp_path, CudnnOptions(), (8, 6), 12, tf32=False)
    found, lines = (
        json.loads((tmp_path / SOURCE_MAP_FILE).read_text()),
        (tmp_path / "network.cu").read_text().split("\n"),
    )

    def text_of(layer):
        spans = (span for span in found["spans"] if layer in span["layers"])
        return ["\n".join(lines[span["first_line"] - 1 : span["last_line"]]) for span in spans]

    (operation, step), (kernel, *_) = text_of("second"), text_of("pool")
    assert operation.startswith("// second, join, join_act\nconst wb::Convolution kOperation") and operation.endswith(
        "};"
    )
    assert "&kOperation" in step and "\n" not in step
    assert kernel.split("\n")[1].startswith("struct Loop") and kernel.endswith("\n};")
    assert {"network.h", "runtime/core/engine.cpp", "runtime/kernels/chain.cuh"} <= set(found["files"])
    assert not [file for file in found["files"] if "depthwise/" in file]
