"""An engine that takes bytes, from its build to its bundles."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.bundle.helpers import PASSED, cmake, imported, run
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
QUICK = {"autotune": False, "instructions": "portable"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With the engines `c-fp32-bytes-b2` and `ort-cpu-fp32`."""
    folder = tmp_path_factory.mktemp("bytes")
    (folder / "pictures").mkdir()
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).resize((17, 13)).save(folder / "pictures" / f"{number}.png")
    with Workspace() as workspace:
        workspace.set_source(write_network(folder / "net.onnx", TEXT, WEIGHTS)).result()
        workspace.set_data(calibration=folder / "pictures", preprocess="caffe").result()
        workspace.build("c", batch=2, byte_input=True, options=QUICK).result()
        workspace.build("ort-cpu").result()
        workspace.save(folder / "net.wbproj")
        yield workspace, folder


def test_it_answers_as_the_engine_of_floats_does(project):
    workspace, folder = project
    of_bytes, of_floats = workspace.validate().result()
    assert (of_bytes.name, of_bytes.grade.quality, of_bytes.accuracy.agreement) == ("c-fp32-bytes-b2", "good", 100)
    # Bytes of its own shape go in as they are, and others are resized first.
    values = (PIXELS[:3, ..., ::-1] - np.float32([104, 117, 123])).transpose(0, 3, 1, 2)
    for given, same in (PIXELS[:3], values), (PIXELS[0], values[:1]), (values, values), (PIXELS[:, :9], PIXELS[:, :9]):
        actual = workspace.run(of_bytes.name, {"image": given}).result()["scores"]
        expected = workspace.run(of_floats.name, {"image": same}).result()["scores"]
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-2)
    with pytest.raises(InputError, match="not those of a picture"):
        workspace.run(of_bytes.name, {"image": np.full((1, 3, 10, 12), 0.5, np.float32)}).result()
    with pytest.raises(InputError, match=r"already has an engine named 'c-fp32-bytes-b2'.*for bytes"):
        workspace.build("c", name=of_bytes.name, batch=2).result()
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


def python_package(workspace, folder, picture):
    workspace.export("c-fp32-bytes-b2", folder, form="python", name="net").result()
    assert "takes pictures as bytes" in (folder / "README.md").read_text()
    network = imported(folder).Network()
    assert [(x["dtype"], x["shape"]) for x in network.manifest["inputs"]] == [("uint8", [2, 10, 12, 3])]
    return network.predict_images([picture])["scores"]


def java_class(workspace, folder, picture):
    workspace.export("c-fp32-bytes-b2", folder, form="java", name="net", with_samples=True).result()
    cmake(folder)
    assert PASSED in run("build/self_test", cwd=folder)
    statements = f"""byte[] one = NetEngine.preprocess(NetEngine.read(Path.of({json.dumps(str(picture))})));
        byte[] five = new byte[5 * one.length];
        System.arraycopy(one, 0, five, 4 * one.length, one.length);
        System.out.println(Arrays.toString(Arrays.copyOfRange(engine.predict(five), 16, 20)));"""
    (line,) = printed_by(folder, statements)
    assert java(folder, "net.SelfTest").endswith(f"prepared as it was at export\n{PASSED}\n")
    return json.loads(line)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("form", [python_package, pytest.param(java_class, marks=needs_jdk)])
def test_a_bundle_takes_bytes_and_normalizes_them_once(project, tmp_path, form):
    workspace, folder = project
    picture = folder / "pictures" / "3.png"
    expected = workspace.run("ort-cpu-fp32", {"image": np.asarray(Image.open(picture))}).result()["scores"]
    np.testing.assert_allclose(np.ravel(form(workspace, tmp_path / "b", picture)), expected[0], rtol=1e-4, atol=1e-2)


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


@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    "commands",
    [
        ["predict P --engine e pictures/0.png"],
        ["bench P --engine e", "profile P --engine e", "explain P --engine e", "batches P --engine e --batch 1,2"],
        ["gate P --baseline base.json --save", "gate P --baseline base.json --tolerance 900"],
        ["build P --target c --byte-input --max-error 1000 --set autotune=false"],
    ],
)
def test_the_commands_take_one_in_int8(project, tmp_path, commands):
    folder, path = project[1], tmp_path / "p.wbproj"
    workbench("new", folder / "net.onnx", "-o", path)
    workbench("data", path, "--calibration", folder / "pictures", "--preprocess", "imagenet")
    options = "--target", "ort-cpu", "--precision", "int8", "--byte-input", "--name", "e", "--json"
    (engine,) = workbench("build", path, *options)["engines"]
    assert engine["byte_input"] and engine["ran_in"].startswith("int8")
    for line in commands:
        words = (str(tmp_path / word) if word == "base.json" else word for word in line.split())
        workbench(*(path if word == "P" else word for word in words), cwd=folder)
