"""The C library, as a program of the user's finds it."""

import shutil

import numpy as np
import pytest

from tests.bundle.helpers import (
    IMAGE_NETWORK,
    IMAGE_WEIGHTS,
    answer_of,
    cmake,
    engine_of,
    flip_a_byte,
    run,
    vendor_root,
)
from tests.support import write_network
from workbench import InputError
from workbench.targets.cuda_driver import ask_driver
from workbench.targets.cudnn.toolchain import find_toolchain

PROJECT = """cmake_minimum_required(VERSION 3.16)
project(app CXX)
find_package(network REQUIRED)
add_executable(app app.cpp)
target_link_libraries(app PRIVATE network::session)
target_compile_definitions(app PRIVATE DATA="${network_DATA_DIR}")
"""
PROGRAM = """#include <cstdio>
#include <network_session.h>
int main() {
  float image[NETWORK_INPUT_0_ELEMENTS], map[NETWORK_OUTPUT_0_ELEMENTS], scores[NETWORK_OUTPUT_1_ELEMENTS];
  for (size_t n = 0; n < NETWORK_INPUT_0_ELEMENTS; ++n) image[n] = n / 100.f;
  const void *inputs[] = {image};
  void *outputs[] = {map, scores};
  network_session *session;
  const bool has_failed = network_open(&session, DATA, 0) || network_predict(session, inputs, outputs);
  if (has_failed) std::puts(network_error(session));
  else for (float score : scores) std::printf("%.6f ", score);
  network_close(session);
  return has_failed;
}
"""


@pytest.mark.parametrize(("target", "weights"), [("c", "weights.bin"), ("ort-cpu", "model.onnx")])
def test_it_tests_itself_installs_and_is_found_by_another_project(tmp_path, target, weights):
    if target == "ort-cpu":
        vendor_root("ONNXRUNTIME_ROOT")
    options = {"weights": "file", "instructions": "portable"} if target == "c" else {}
    engine = engine_of(tmp_path, IMAGE_NETWORK, IMAGE_WEIGHTS, target, **options)
    engine.export(tmp_path / "exported", form="library")
    bundle = (tmp_path / "exported").rename(tmp_path / "another place")
    cmake(bundle)
    run("ctest", "--test-dir", "build", "--output-on-failure", cwd=bundle)
    assert "scores: 0.25 0.25 0.25 0.25\n" in run("build/predict", cwd=bundle)
    run("cmake", "--install", "build", "--prefix", tmp_path / "installed", cwd=bundle)

    flip_a_byte(bundle / weights)
    report = run("ctest", "--test-dir", "build", "--output-on-failure", cwd=bundle, status=None)
    assert f"{weights} has changed since it was exported" in report and "2 tests failed out of 2" in report

    shutil.rmtree(bundle)
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "app.cpp").write_text(PROGRAM)
    cmake(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    expected = answer_of(engine, {"image": np.arange(105, dtype=np.float32).reshape(1, 3, 5, 7) / 100})["scores"][0]
    (tmp_path / "home").mkdir()
    printed = run("build/app", cwd=tmp_path, env={"HOME": str(tmp_path / "home"), "ORT_DISABLE_TELEMETRY": ""})
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-5)
    assert not any((tmp_path / "home").iterdir())
    (prefix / "share" / "network" / weights).unlink()
    assert f"Cannot open {weights}" in run("build/app", cwd=tmp_path, status=1)


def test_sizes_that_the_network_leaves_open_are_worked_out(tmp_path):
    text = """g (float[N,6] x) => (float[A,B,C] y) {
        size = Shape(x)  half = Div(size, parts)  shape = Concat<axis=0>(half, two)  y = Reshape(x, shape) }"""
    engine = engine_of(tmp_path, text, {"parts": np.array([1, 2]), "two": np.array([2])}, batch=4)
    engine.export(tmp_path / "b", form="library", package="net", outputs=engine.outcome.outputs)
    assert "y: float32, 4 x 3 x 2" in (tmp_path / "b" / "net_session.h").read_text()


def test_an_output_that_counts_what_is_found_is_not_taken_for_a_batch(workspace, tmp_path):
    text = "g (float[N,6] x) => (int64[M,2] y) { places = NonZero(x) y = Transpose(places) }"
    workspace.set_source(write_network(tmp_path / "picks.onnx", text)).result()
    outputs = workspace.build("ort-cpu", name="e").result().build.outcome.outputs
    with pytest.raises(InputError, match="the output 'y' has none"):
        workspace.export("e", tmp_path / "b", form="library").result()
    engine_of(tmp_path, text).export(tmp_path / "b", form="triton", package="net", outputs=outputs)
    assert "max_batch_size: 0" in (tmp_path / "b" / "model_repository" / "net" / "config.pbtxt").read_text()


def test_int8_on_onnx_runtime_passes_its_vectors_in_c(tmp_path):
    vendor_root("ONNXRUNTIME_ROOT")
    engine_of(tmp_path, IMAGE_NETWORK, IMAGE_WEIGHTS, precision="int8", batch=3).export(tmp_path / "b", form="library")
    cmake(tmp_path / "b")
    run("ctest", "--test-dir", "build", "--output-on-failure", cwd=tmp_path / "b")


@pytest.mark.skipif(bool(ask_driver().devices), reason="this machine has a GPU")
def test_the_library_of_tensorrt_builds_and_says_that_there_is_no_gpu(tmp_path):
    vendor_root("TENSORRT_ROOT")
    pytest.importorskip("tensorrt_rtx")
    engine_of(tmp_path, IMAGE_NETWORK, IMAGE_WEIGHTS, "tensorrt-rtx").export(tmp_path / "b", form="library")
    cmake(tmp_path / "b", f"-DCUDA_HOME={find_toolchain().nvcc.parents[1]}")
    assert "needs an NVIDIA GPU" in run("build/self_test", cwd=tmp_path / "b", status=3)
    flip_a_byte(tmp_path / "b" / "engine.plan")
    assert "engine.plan has changed" in run("build/self_test", cwd=tmp_path / "b", status=1)
