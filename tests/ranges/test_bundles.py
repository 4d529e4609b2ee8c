"""Each form of bundle takes any size in range, gives the outputs' real shapes, and refuses the rest."""

import json
import runpy
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.bundle.helpers import (
    FAILED,
    PASSED,
    cmake,
    imported,
    needs_tritonclient,
    octave,
    redo_hashes,
    run,
    self_test,
    served,
    vendor_root,
)
from tests.bundle.java.running import java, needs_jdk, printed_by
from tests.ranges.networks import SEGMENTER, TAGGER, ranged, weights_for
from tests.support import network
from tests.targets.engines import build
from workbench.data.preprocessing import Preprocessing
from workbench.network.batch_axis.row_mixing import mark_sizes_and_rows
from workbench.network.reference.evaluator import Reference
from workbench.network.shapes.inference import set_input_shape
from workbench.targets.cuda_driver import ask_driver
from workbench.targets.cudnn.toolchain import find_toolchain
from workbench.targets.registry import target_named

X = np.random.default_rng(1).normal(size=(1, 200, 6)).astype(np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return ranged(tmp_path_factory.mktemp("tagger"), TAGGER, T="2:20")


@pytest.fixture(scope="module")
def engine(model, tmp_path_factory):
    return build(model, target_named("c"), tmp_path_factory.mktemp("engine"), autotune=False)


@pytest.fixture(scope="module")
def bundle(engine, tmp_path_factory):
    engine.export(folder := tmp_path_factory.mktemp("bundles") / "bundle")
    return folder


def expected(model, length):
    return Reference(model).run({"x": X[:, :length]})["y"]


def on(target, engine, folder):
    return engine if target == "c" else build(engine.model, target_named(target), folder / "engine")


@pytest.mark.parametrize("target", ["c", "ort-cpu", pytest.param("cudnn", marks=pytest.mark.gpu)])
def test_python_runs_any_size_in_range_and_refuses_the_rest(model, engine, bundle, tmp_path, target):
    if target != "c":
        on(target, engine, tmp_path).export(bundle := tmp_path / "bundle")
    network = runpy.run_path(str(bundle / "run.py"))["Network"]()
    for length in (20, 2, 7):
        np.testing.assert_allclose(network.predict({"x": X[:, :length]})["y"], expected(model, length), atol=1e-5)
    for length in (1, 21):
        with pytest.raises(ValueError, match=f"has {length} along axis 1, where the engine takes 2 to 20"):
            network.predict({"x": X[:, :length]})
    assert json.loads((bundle / "manifest.json").read_text())["inputs"][0]["shape"] == [1, "T=2:20", 6]


def test_the_engine_itself_refuses_a_size_and_then_runs_the_next(model, engine):
    with engine.open() as runner:
        for shape in ((1, 21, 6), (1, 1, 6), (2, 5, 6), (1, 5, 7)):
            with pytest.raises(ValueError, match="takes 'x' as 1 x T x 6, where T is 2 to 20"):
                runner.engine.run({"x": np.zeros(shape, np.float32)})
        np.testing.assert_allclose(runner.run({"x": X[:, :3]})["y"], expected(model, 3), atol=1e-5)


def test_the_self_test_covers_the_ends_of_the_range_and_fails_on_a_fault_at_one_size(bundle, tmp_path):
    lines = self_test(bundle)
    assert lines[-1] == PASSED and sum(line.startswith("At 1 x ") for line in lines) == 3
    assert np.load(bundle / "vectors/input_0.npy").shape[2] == 20 and lines[1].startswith("At 1 x 2 x 6, y:")
    script = shutil.copytree(bundle, tmp_path / "copy") / "run.py"
    wrong = "return {name: y * (1 + (y.shape[1] == 2)) for name, y in self.engine.run(inputs).items()}"
    script.write_text(script.read_text().replace("return dict(self.engine.run(inputs))", wrong))
    redo_hashes(script.parent)
    assert self_test(script.parent)[-1] == FAILED


_CALLER = r"""
#include <stdio.h>
#include "network_session.h"
static float x[200 * 6], y[200 * 3];
static void call(network_session *session, int64_t length, size_t room) {
  const int64_t given[] = {1, length, 6}, *const shapes[] = {given};
  int64_t found[3], *const found_shapes[] = {found};
  const void *const inputs[] = {x};
  void *const outputs[] = {y};
  const int result = network_predict_shaped(session, inputs, shapes, outputs, room ? &room : NULL, found_shapes);
  printf("%d %d %.6f|%s\n", result, (int)found[1], result ? 0 : y[length * 3 - 1],
         result ? network_error(session) : "");
}
int main(void) {
  network_session *session;
  FILE *file = fopen("x.bin", "rb");
  if (fread(x, sizeof x, 1, file) != 1 || fclose(file) || network_open(&session, ".", 0)) return 1;
  call(session, 7, 0);
  call(session, 7, 20);
  call(session, 200, 600);
  call(session, -1, 0);
  call(session, 2, 6);
  network_close(session);
  return 0;
}
"""


@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", [pytest.param("cudnn", marks=pytest.mark.gpu), "ort-cpu", "open", "c"])
def test_the_library_gives_shapes_and_a_status_for_a_size_or_too_little_room(model, engine, tmp_path, target):
    options = [] if target in ("c", "cudnn") else [f"-DONNXRUNTIME_ROOT={vendor_root('ONNXRUNTIME_ROOT')}"]
    if target == "open":
        engine = build(ranged(tmp_path, TAGGER), target_named("ort-cpu"), tmp_path / "engine")
    (engine if target == "open" else on(target, engine, tmp_path)).export(bundle := tmp_path / "b", form="library")
    X.tofile(bundle / "x.bin")
    (bundle / "caller.c").write_text(_CALLER)
    with (bundle / "CMakeLists.txt").open("a") as file:
        file.write("\nadd_executable(caller caller.c)\ntarget_link_libraries(caller network::session)\n")
    cmake(bundle, *options)
    printed = run("build/self_test", cwd=bundle)
    assert PASSED in printed and printed.count("At 1 x ") == 4
    calls = [line.split("|") for line in run("build/caller", cwd=bundle).splitlines()]
    found = [list(map(float, numbers.split())) for numbers, _ in calls]
    long = [0, 200, expected(model, 200)[0, -1, -1]] if target == "open" else [4, -1, 0]
    wanted = [[0, 7, expected(model, 7)[0, -1, -1]], [4, 7, 0], long, [4, -1, 0], [0, 2, expected(model, 2)[0, -1, -1]]]
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert "has 21 elements" in calls[1][1] and ("1 or more" if target == "open" else "2 to 20") in calls[3][1]


@needs_jdk
@pytest.mark.pool("ranged forms")
def test_java_takes_and_gives_shapes(model, engine, tmp_path):
    engine.export(bundle := tmp_path / "bundle", form="java", package="net")
    cmake(bundle)
    statements = f"""float[] x = {{{"f, ".join(map(str, X[0, :3].ravel().tolist()))}f}};
        Shaped<float[]> y = engine.predict(new Shaped<>(x, 1, 3, 6));
        System.out.println(Arrays.toString(y.shape()));
        for (float value : y.values()) System.out.println(value);
        try {{ engine.predict(new Shaped<>(new float[6], 1, 1, 6)); }}
        catch (EngineException e) {{ System.out.println(e.status() + " " + e.getMessage()); }}"""
    shape, *values, refusal = printed_by(bundle, statements)
    np.testing.assert_allclose(np.float32(values), expected(model, 3).ravel(), atol=1e-5)
    assert shape == "[1, 3, 3]" and refusal.startswith("BAD_SIZE") and "2 to 20" in refusal
    printed = java(bundle, "net.SelfTest")
    assert PASSED in printed and "At [1, 2, 6]:" in printed


@pytest.mark.skipif(not shutil.which("mkoctfile"), reason="needs GNU Octave with mkoctfile")
@pytest.mark.pool("ranged forms")
def test_the_mex_function_takes_its_sizes_from_its_arrays(model, engine, tmp_path):
    engine.export(bundle := tmp_path / "bundle", form="mex", package="net")
    script = """report = evalc('build_mex'); y = net(cat(3, x(1:5, :), x(1:5, :)));
        long = refusal(@() net(x)); narrow = refusal(@() net(x(1:5, 1:4)))"""
    left = octave(bundle, script, x=X[0])
    assert PASSED in "".join(left["report"]) and "Output 1 at 2x6" in "".join(left["report"])
    np.testing.assert_allclose(left["y"].transpose(2, 0, 1), np.concatenate([expected(model, 5)] * 2), atol=1e-5)
    assert "2 to 20" in left["long"][0] and "must be (2 to 20)x6xN" in left["narrow"][0]


@needs_tritonclient
def test_triton_leaves_the_axis_open(engine, tmp_path):
    _, config = served(engine, tmp_path)
    assert (list(config.input[0].dims), list(config.output[0].dims)) == ([-1, 6], [-1, 3])


@pytest.mark.pool("ranged forms")
def test_a_picture_keeps_its_size_as_far_as_the_range_and_the_layers_allow(tmp_path):
    model = ranged(tmp_path, SEGMENTER, H="16:64", W="16:64")
    engine = build(model, target_named("ort-cpu"), tmp_path / "engine")
    engine.export(bundle := tmp_path / "bundle", preprocessing=Preprocessing())
    assert self_test(bundle)[-1] == PASSED
    sizes = {(24, 40): (24, 40), (37, 19): (36, 20), (300, 5): (64, 16)}
    found = imported(bundle).predict([Image.new("RGB", size, "teal") for size in sizes])
    assert [each.output.shape[:0:-1] for each in found] == list(sizes.values())


@pytest.mark.pool("ranged forms")
@pytest.mark.skipif(bool(ask_driver().devices), reason="this machine has a GPU")
def test_tensorrt_takes_its_profile_from_the_range_unless_its_options_give_one(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    model, target = ranged(tmp_path, SEGMENTER, H="15:66", W="16:32"), target_named("tensorrt-rtx")

    def profile(folder, **options):
        engine = build(model, target, tmp_path / folder, **options)
        return engine, json.loads((engine.folder / "engine.json").read_text())["shapes"]["image"]

    engine, shapes = profile("plain")
    assert shapes == [[1, 3, 16, 16], [1, 3, 64, 32], [1, 3, 64, 32]]
    assert profile("own", max_shapes="image=1x3x32x32")[1] == [[1, 3, 16, 16], [1, 3, 32, 32], [1, 3, 32, 32]]
    vendor_root("TENSORRT_ROOT")
    engine.export(tmp_path / "b", form="library")
    cmake(tmp_path / "b", f"-DCUDA_HOME={find_toolchain().nvcc.parents[1]}")
    assert "needs an NVIDIA GPU" in run("build/self_test", cwd=tmp_path / "b", status=3)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("lowest", ["-3.4028235e38", "-inf"])
def test_a_mask_of_the_lowest_float_leaves_the_outputs_compared_at_every_size(tmp_path, lowest):
    text = """g(float[1,T,8] x) => (float[1,T,8] y) {
        t = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, t)  size = Shape(scores)  all = Expand(lowest, size)
        mask = Trilu(all, n_1)  masked = Add(scores, mask)  weights = Softmax(masked)  y = MatMul(weights, x) }"""
    model = network(tmp_path, text, weights_for(text) | {"lowest": np.float32(lowest)})
    set_input_shape(model, "x", (1, "T=2:9", 8))
    mark_sizes_and_rows(model)
    build(model, target_named("ort-cpu"), tmp_path / "engine").export(tmp_path / "bundle")
    allowed = [np.load(file) for file in (tmp_path / "bundle").rglob("allowed_0.npy")]
    assert len(allowed) > 2 and max(each.max() for each in allowed) < 0.01
