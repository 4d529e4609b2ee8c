"""From a project to a Java bundle that is built, tests itself, and gives the workbench's answers."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.bundle import small_networks
from tests.bundle.helpers import (
    FAILED,
    IMAGE_NETWORK,
    IMAGE_WEIGHTS,
    PASSED,
    cmake,
    engine_of,
    imported,
    redo_hashes,
    run,
    self_test,
    vendor_root,
)
from tests.bundle.java.running import java, needs_jdk, printed_by
from tests.network.importers.matlab.files import dense, features, layer, plain, random, series, write
from tests.support import real_file
from tests.targets.engines import build
from tests.targets.ort_cuda.test_backend import gpu  # noqa: F401
from tests.targets.vulkan.helpers import probed
from workbench.bundle.jdk import find_jdk, jdk_home
from workbench.data.preprocessing import Preprocessing
from workbench.measure.judging import Judging
from workbench.network.source import Attachment
from workbench.targets.cuda_driver import ask_driver
from workbench.targets.cudnn.toolchain import find_toolchain
from workbench.targets.registry import target_named

PLAIN_C = {"autotune": False, "instructions": "portable"}


def yaw_agent(folder):
    """The real one, or where that is absent, one with seeded weights. Gives its file, observations and actions."""
    try:
        name = "yaw_ddpg_agent_scaling3.mat"
        cases = json.loads(real_file("matlab/expected.json").read_text())[name]
        return real_file(f"matlab/{name}"), *(
            [case[key] for case in cases] for key in ("observation", "network_output")
        )
    except pytest.skip.Exception:
        first, last, observations = random(32, 4), random(1, 32) / 8, random(5, 4)
        scaling = plain("rl.layer.ScalingLayer", Name="ActorScaling", Scale=3.0, Bias=0.0)
        hidden = (
            dense("fc1", first, random(32)),
            layer("ReLU", "relu"),
            dense("fc2", last, random(1)),
            layer("Tanh", "t"),
        )
        actions = 3 * np.tanh(np.maximum(observations @ first.T + random(32), 0) @ last.T + random(1))
        return write(folder, net=series(features(4), *hidden, scaling)), observations, actions


@needs_jdk
def test_the_yaw_agent_on_c(workspace, tmp_path):
    file, observations, actions = yaw_agent(tmp_path)
    workspace.set_source(file).result()
    workspace.repair("c").result()
    workspace.build("c", name="e", options=PLAIN_C).result()
    report = workspace.export("e", tmp_path / "exported", form="java", name="yaw").result()
    assert report.self_test.outcome == "passed"
    assert not {"Detector.java", "Preprocessing.java"} & {Path(file).name for file in report.manifest.files}
    cmake(bundle := (tmp_path / "exported").rename(tmp_path / "another place"))
    given = ", ".join(f"{value}f" for value in np.ravel(observations))
    (line,) = printed_by(
        bundle, f"System.out.println(Arrays.toString(engine.predict(new float[] {{{given}}})));", "yaw"
    )
    np.testing.assert_allclose(json.loads(line), np.ravel(actions), atol=1e-5)
    assert java(bundle, "yaw.SelfTest").endswith(f"{PASSED}\n")


@needs_jdk
@pytest.mark.parametrize("target", ["vulkan", "ort-cpu", pytest.param("cudnn", marks=pytest.mark.gpu)])
def test_the_digits_need_only_a_jdk_and_the_library(workspace, tmp_path, target):
    if target == "ort-cpu":
        vendor_root("ONNXRUNTIME_ROOT")
    if target == "vulkan" and not probed().devices:
        pytest.skip("needs a Vulkan driver")
    workspace.set_source("sample:digits").result()
    workspace.build(target, name="e", options={"autotune": False} if target == "vulkan" else {}).result()
    workspace.export("e", bundle := tmp_path / "bundle", form="java", name="digits").result()
    cmake(bundle)
    tested = java(bundle, "src/main/java/digits/SelfTest.java")
    assert tested.endswith(f"Preprocessing: a picture is prepared as it was at export\n{PASSED}\n")


@needs_jdk
@pytest.mark.skipif(bool(ask_driver().devices), reason="this machine has a GPU")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["tensorrt-rtx", "ort-cuda", "cudnn"])
def test_for_an_nvidia_gpu_it_builds_and_says_that_there_is_none(request, tmp_path, target):
    if root := {"tensorrt-rtx": "TENSORRT_ROOT", "ort-cuda": "ONNXRUNTIME_ROOT"}.get(target):
        vendor_root(root)
    if target == "ort-cuda":
        request.getfixturevalue("gpu")  # It stands in for a GPU while the engine is built.
    engine_of(tmp_path, IMAGE_NETWORK, IMAGE_WEIGHTS, target).export(tmp_path / "b", form="java", package="net")
    cmake(tmp_path / "b", f"-DCUDA_HOME={find_toolchain().nvcc.parents[1]}")
    assert "GPU" in java(tmp_path / "b", "src/main/java/net/SelfTest.java", status=3)


def listed(folder):
    text = """g (float[1,3,8,8] image) => (float[1,48,4] boxes, float[1,48] scores, int64[1,48] classes) {
        a = Reshape(image, shape) boxes = Sigmoid(a) b = ReduceMean<axes=[2], keepdims=0>(a) scores = Sigmoid(b)
        classes = ArgMax<axis=2, keepdims=0>(a) }"""
    return engine_of(folder, text, {"shape": [1, 48, 4]}, "c", instructions="portable"), Judging(
        answers="boxes", box_format="corners-yx"
    )


def ssd(folder):
    text = """g (float[1,3,8,8] image) => (float[1,48,4] boxes, float[1,48,3] scores) {
        boxes = Reshape(image, shape) scores = MatMul(boxes, w) }"""
    np.save(folder / "anchors.npy", np.random.default_rng(0).uniform(0.2, 0.6, (48, 4)).astype(np.float32))
    judging = Judging(answers="boxes", min_score=0.1, anchors=Attachment.of(str(folder / "anchors.npy")))
    return engine_of(folder, text, {"shape": [1, 48, 4], "w": 3 * random(4, 3)}, "c", instructions="portable"), judging


def small(kind, answers):
    def make(folder):
        return build(kind(folder)[0], target_named("c"), folder / "engine", **PLAIN_C), Judging(
            answers=answers, min_score=0.1
        )

    return make


READINGS = {
    "yolo": small(small_networks.detector, "boxes"),
    "ssd": ssd,
    "listed": listed,
    "pixels": small(small_networks.segnet, "pixels"),
    "classes": small(small_networks.classifier, "classes"),
}


@needs_jdk
@pytest.mark.sweep(1)
@pytest.mark.parametrize("kind", READINGS)
def test_the_answer_is_that_of_the_python_package(tmp_path, kind):
    engine, judging = READINGS[kind](tmp_path)
    resize = "crop" if kind == "pixels" else "letterbox"
    steps = Preprocessing(
        resize=resize, interpolation="bicubic", order="bgr", divisor=255, mean=(0.1, 0.2, 0.3), deviation=0.7
    )
    for form in ("python", "java"):
        engine.export(tmp_path / form, judging=judging, form=form, package="net", preprocessing=steps)
    cmake(bundle := tmp_path / "java")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (37, 50, 3), np.uint8)).save(bundle / "photo.png")
    expected = imported(tmp_path / "python").predict(bundle / "photo.png")
    call = {"pixels": "Arrays.deepToString(engine.segment(photo))", "classes": "engine.classify(photo)"}.get(
        kind, "engine.detect(photo)"
    )
    (line,) = printed_by(bundle, f'var photo = NetEngine.read(Path.of("photo.png")); System.out.println({call});')
    if kind == "pixels":
        assert json.loads(line) == expected.mask.tolist() and len(np.unique(expected.mask)) > 2
    else:
        wanted = [float(value) for each in expected.classes or expected.boxes for value in vars(each).values()]
        assert len(wanted) > 10
        assert list(map(float, re.findall(r"=([^,\]]+)", line))) == pytest.approx(wanted, abs=1e-4)

    assert kind == "pixels" or java(bundle, "net.Example", "photo.png") == f"photo.png: {line}\n"
    assert java(bundle, "net.SelfTest").splitlines()[-1] == self_test(bundle)[-1] != FAILED
    expected = np.load(path := bundle / "vectors/output_0.npy")
    np.save(path, expected * np.float32(1.1))
    assert "output_0.npy has changed" in java(bundle, "net.SelfTest", status=1)
    redo_hashes(bundle)
    assert java(bundle, "net.SelfTest", status=1).endswith(f"{FAILED}\n")


@needs_jdk
def test_maven_builds_a_jar_that_tests_the_installed_library(tmp_path):
    if not (maven := os.environ.get("MAVEN_HOME")):
        pytest.skip("needs Maven 3.9, with the pom's plugins in its local repository: set MAVEN_HOME")
    text = "g (float[N,4] x) => (float[N,3] y) { y = MatMul(x, w) }"
    engine = engine_of(tmp_path, text, {"w": random(4, 3)}, "c", weights="file", threads=2)
    engine.export(bundle := tmp_path / "bundle", form="java", package="lane_keeper")
    cmake(bundle, "-DCMAKE_INSTALL_LIBDIR=lib")
    run("cmake", "--install", "build", "--prefix", tmp_path / "prefix", cwd=bundle)
    shutil.rmtree(bundle / "build")
    assert "WARNING] " not in run(
        f"{maven}/bin/mvn", "--batch-mode", "--offline", "package", cwd=bundle, env={"JAVA_HOME": str(jdk_home())}
    )
    assert "There is no library" in java(bundle, "-jar", "target/lane-keeper-1.0.jar", status=3)
    (library,) = (tmp_path / "prefix/lib").glob("libnetwork_session.[sd]*")
    assert java(bundle, "-jar", "target/lane-keeper-1.0.jar", ".", library).endswith(f"{PASSED}\n")


@pytest.mark.parametrize(
    ("release", "words"),
    [("17.0.15", "This is JDK 17.0.15, and"), ("1.8.0_402", "JDK 1.8.0, and"), (None, "No JDK"), ("25-ea", "")],
)
def test_doctor_says_which_jdk_it_finds(tmp_path, monkeypatch, release, words):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    if release:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/javac").touch(0o755)
        (tmp_path / "release").write_text(f'IMPLEMENTOR="Any"\nJAVA_VERSION="{release}"\n')
    assert find_jdk().is_ready == (not words) and (words or "JDK 25") in find_jdk().details
