"""An engine that takes bytes, from its build to its bundles."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.bundle.helpers import PASSED, cmake, imported, octave, run
from tests.bundle.java.running import java, needs_jdk, printed_by
from tests.support import workbench, write_network
from workbench import InputError, WorkbenchError, Workspace

WEIGHTS = {
    name: np.random.default_rng(0).normal(size=shape) / 4
    for name, shape in {"w": (16, 3, 3, 3), "v": (16, 16, 3, 3), "head": (16, 4)}.items()
}
TEXT = """g (float[N,3,10,12] image) => (float[N,4] scores) {
    [stem] a = Conv<pads=[1,1,1,1]>(image, w) b = Relu(a) [body] c = Conv(b, v) d = Relu(c)
    e = GlobalMaxPool(d) f = Flatten(e) [head] scores = Gemm(f, head) }"""
PIXELS = np.random.default_rng(1).integers(0, 256, (12, 10, 12, 3), np.uint8)
needs_octave = pytest.mark.skipif(not shutil.which("mkoctfile"), reason="needs GNU Octave with mkoctfile")
BYTES = "ort-cpu-fp32-bytes-b2"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With the engines `ort-cpu-fp32-bytes-b2` and `ort-cpu-fp32`."""
    folder = tmp_path_factory.mktemp("bytes")
    (folder / "pictures").mkdir()
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).resize((17, 13)).save(folder / "pictures" / f"{number}.png")
    with Workspace() as workspace:
        workspace.set_source(write_network(folder / "net.onnx", TEXT, WEIGHTS)).result()
        workspace.set_data(calibration=folder / "pictures", preprocess="caffe").result()
        workspace.build("ort-cpu", batch=2, byte_input=True).result()
        workspace.build("ort-cpu").result()
        workspace.save(folder / "net.wbproj")
        yield workspace, folder


def test_it_answers_as_the_engine_of_floats_does(project):
    workspace, folder = project
    of_bytes, of_floats = workspace.validate().result()
    assert (of_bytes.name, of_bytes.grade.quality, of_bytes.accuracy.agreement) == (BYTES, "good", 100)
    # Bytes of its own shape go in as they are, and others are resized first.
    values = (PIXELS[:3, ..., ::-1] - np.float32([104, 117, 123])).transpose(0, 3, 1, 2)
    for given, same in (PIXELS[:3], values), (PIXELS[0], values[:1]), (values, values), (PIXELS[:, :9], PIXELS[:, :9]):
        actual = workspace.run(of_bytes.name, {"image": given}).result()["scores"]
        expected = workspace.run(of_floats.name, {"image": same}).result()["scores"]
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-2)
    with pytest.raises(InputError, match="not those of a picture"):
        workspace.run(of_bytes.name, {"image": np.full((1, 3, 10, 12), 0.5, np.float32)}).result()
    with pytest.raises(InputError, match=r"already has an engine named 'ort-cpu-fp32-bytes-b2'.*for bytes"):
        workspace.build("ort-cpu", name=of_bytes.name, batch=2).result()
    stored = json.loads((folder / "net.wbproj").read_text())["recipe"]["engines"]
    assert [each.get("byte_input") for each in stored] == [True, None]


def test_another_normalization_makes_it_stale_and_another_resizing_does_not(project):
    recipe = project[0].project.recipe
    steps = recipe.data.preprocessing

    def kept(**changes):
        other = recipe.changed(data=recipe.data.changed(preprocessing=steps.changed(**changes)))
        return [other.engine_key(spec) == recipe.engine_key(spec) for spec in recipe.engines]

    assert kept(order="rgb") == kept(mean=(0.0,)) == kept(divisor=2) == kept(deviation=(3.0,)) == [False, True]
    assert kept(resize="letterbox") == [True, True]


def assert_same_answer(workspace, picture, scores):
    expected = workspace.run("ort-cpu-fp32", {"image": np.asarray(Image.open(picture))}).result()["scores"]
    np.testing.assert_allclose(np.ravel(scores), expected[0], rtol=1e-4, atol=1e-2)


def the_python_package_normalizes_once(workspace, folder, tmp_path):
    workspace.export(BYTES, bundle := tmp_path / "b", form="python", name="net").result()
    assert "takes pictures as bytes" in (bundle / "README.md").read_text()
    network, picture = imported(bundle).Network(), folder / "pictures" / "3.png"
    assert [(x["dtype"], x["shape"]) for x in network.manifest["inputs"]] == [("uint8", [2, 10, 12, 3])]
    assert_same_answer(workspace, picture, network.predict_images([picture])["scores"])


def java_normalizes_once_and_runs_several_batches(workspace, folder, tmp_path):
    bundle, picture = tmp_path / "b", folder / "pictures" / "3.png"
    with Workspace(shutil.copy(folder / "net.wbproj", folder / "java.wbproj")) as own:
        engine = own.build("c", batch=2, byte_input=True, options={"autotune": False}).result()
        own.export(engine.name, bundle, form="java", name="net", with_samples=True).result()
    cmake(bundle)
    assert PASSED in run("build/self_test", cwd=bundle)
    statements = f"""byte[] one = NetEngine.preprocess(NetEngine.read(Path.of({json.dumps(str(picture))})));
        byte[] five = new byte[5 * one.length];
        System.arraycopy(one, 0, five, 4 * one.length, one.length);
        System.out.println(Arrays.toString(Arrays.copyOfRange(engine.predict(five), 16, 20)));"""
    assert_same_answer(workspace, picture, json.loads(*printed_by(bundle, statements)))
    assert java(bundle, "net.SelfTest").endswith(f"prepared as it was at export\n{PASSED}\n")


def mex_gives_a_map_with_its_channels_last(workspace, folder, tmp_path):
    text = "g (float[N,3,10,12] image) => (float[N,16,8,10] map) { map = Conv(image, w) }"
    with Workspace() as own:
        own.set_source(write_network(tmp_path / "map.onnx", text, {"w": WEIGHTS["w"]})).result()
        own.set_data(preprocess="caffe").result()
        engine = own.build("c", byte_input=True, options={"autotune": False}).result()
        own.export(engine.name, tmp_path / "b", form="mex", name="net").result()
        expected = own.run(engine.name, {"image": PIXELS[:1]}).result()["map"][0]
    actual = octave(tmp_path / "b", "build_mex; y = net(x)", x=PIXELS[0])["y"]
    np.testing.assert_array_equal(actual, expected.transpose(1, 2, 0))


def in_int8(folder, tmp_path):
    """A project with the engine `e`, made by the commands."""
    workbench("new", folder / "net.onnx", "-o", path := tmp_path / "p.wbproj")
    workbench("data", path, "--calibration", folder / "pictures", "--preprocess", "imagenet")
    options = "--target", "ort-cpu", "--precision", "int8", "--byte-input", "--name", "e", "--json"
    (engine,) = workbench("build", path, *options)["engines"]
    assert engine["byte_input"] and engine["ran_in"].startswith("int8")
    return path


def it_predicts_and_is_measured(workspace, folder, tmp_path):
    path, picture = in_int8(folder, tmp_path), folder / "pictures" / "0.png"
    actual, expected = (
        np.array(workbench("predict", path, *engine, picture, "--json")["samples"][0]["outputs"]["scores"])
        for engine in (["--engine", "e"], [])
    )
    assert 0 < np.abs(actual - expected).max() < 0.05 * np.abs(expected).max()
    assert workbench("bench", path, "--json")["engines"][0]["memory"]["measured_bytes"] > 0
    assert "stem" in workbench("profile", path).stdout and "stem" in workbench("explain", path).stdout
    assert len(workbench("batches", path, "--batch", "1,3").stdout.splitlines()) >= 3


def the_gate_builds_it_with_the_present_normalization(workspace, folder, tmp_path):
    path, gate = in_int8(folder, tmp_path), ("--baseline", tmp_path / "baseline.json")
    workbench("gate", path, *gate, "--save")
    workbench("data", path, "--preprocess", "signed")
    with Workspace(path) as own:
        assert own.engines[0].state == "stale"
    workbench("build", path)
    workbench("data", path, "--preprocess", "imagenet")
    assert "accuracy" in workbench("gate", path, *gate, "--latency-tolerance", "900").stdout.lower()


def a_budget_is_searched(workspace, folder, tmp_path):
    options = "--target", "c", "--byte-input", "--max-error", "1000", "--set", "autotune=false", "--json"
    (engine,) = workbench("build", in_int8(folder, tmp_path), *options)["engines"]
    assert (engine["name"], engine["byte_input"]) == ("c-mixed-bytes", True)


@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    "journey",
    [
        it_predicts_and_is_measured,
        the_gate_builds_it_with_the_present_normalization,
        a_budget_is_searched,
        the_python_package_normalizes_once,
        pytest.param(java_normalizes_once_and_runs_several_batches, marks=needs_jdk),
        pytest.param(mex_gives_a_map_with_its_channels_last, marks=needs_octave),
    ],
)
def test_a_journey(project, tmp_path, journey):
    journey(*project, tmp_path)


def test_the_normalization_is_never_guessed_and_arrays_are_rounded_to_pixels(workspace, tmp_path):
    workspace.set_source(write_network(tmp_path / "net.onnx", TEXT, WEIGHTS)).result()
    with pytest.raises(InputError, match="the project has none yet"):
        workspace.build("ort-cpu", byte_input=True).result()
    workspace.set_data(preprocess="signed").result()
    name = workspace.build("ort-cpu", byte_input=True).result().name
    assert workspace.validate(name).result()[0].accuracy.largest_error < 1e-4
    values = np.random.default_rng(0).uniform(-1, 1, (4, 3, 10, 12)).astype(np.float32)
    np.save(tmp_path / "fitting.npy", values)
    workspace.set_data(validation=tmp_path / "fitting.npy").result()
    assert workspace.validate(name).result()[0].accuracy.largest_error < 1e-4
    np.save(tmp_path / "wider.npy", 3 * values)
    workspace.set_data(validation=tmp_path / "wider.npy").result()
    with pytest.raises(WorkbenchError, match=r"pixels go from -2.* and not from 0 to 255"):
        workspace.validate(name).result()
