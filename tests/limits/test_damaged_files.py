"""Whatever the damage, a reader gives a value or a refusal, and what is whole comes back as it was written."""

import csv
import io
import json
import zlib
from random import Random

import matio
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.limits.strategies import JSON, damage_message, damaged_bytes, damaged_json, seeded, value_or_refusal
from tests.network.importers.matlab import files
from tests.support import FIXTURES, write_network
from workbench import Workspace
from workbench.data.class_names import read_class_names
from workbench.data.loading import open_samples, scan_dataset
from workbench.data.preprocessing import Preprocessing
from workbench.gate.baseline import read_baseline
from workbench.jobs.reporter import Reporter
from workbench.network.describe.summarize import summarize
from workbench.network.graph import signature_of
from workbench.network.importers.matlab.reader import read_mat
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.signature import Signature
from workbench.network.tensors import TensorInfo
from workbench.precision.calibration.file import read_calibration
from workbench.precision.calibration.matlab_table import read_table
from workbench.precision.calibration.tensorrt_cache import read_cache

SEEDS = st.integers(0, 2**32).map(Random)
NETWORK = """n (float[batch, 1, 4, 4] x, bool c) => (float[batch, 2] y) {
    a = Conv<kernel_shape=[3, 3], pads=[1, 1, 1, 1], group=1>(x, w)
    s = Constant<value=float[4] {1, 1, 0.7, 0.7}>()
    r = Resize<mode="nearest">(a, , s)
    f = Reshape(r, flat)
    g = Gemm<transB=1, alpha=1.0>(f, d)
    y = If(c) <then_branch = t () => (float[batch, 2] u) { u = own.Twice(g) },
               else_branch = e () => (float[batch, 2] v) { v = Affine<alpha=2.0>(g) }> }
<domain: "own", opset_import: ["": 17]> Twice (p) => (q) { q = Add(p, p) }"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)  # It may still be mapped.
    path.write_bytes(content)
    return path


def scan(path, *shape):
    tensor = TensorInfo(name="x", dtype="float32", shape=("batch", *shape))
    return scan_dataset(str(path), Signature(inputs=(tensor,), outputs=(tensor,)), Preprocessing(), Reporter())[0]


def describe(path):
    model = (read_mat if path.suffix == ".mat" else read_onnx)(path)
    return summarize(model), signature_of(model)


@pytest.fixture(scope="module")
def onnx_bytes(folder):
    weights = {"w": np.ones((1, 1, 3, 3)), "d": np.ones((2, 4)), "flat": [0, -1]}
    proto = onnx.load(write_network(folder / "whole.onnx", NETWORK, weights, domains=["own"]))
    # A network that the workbench wrote holds these, and is opened like any other.
    proto.graph.node[0].metadata_props.add(key="workbench.sources", value='["conv"]')
    proto.graph.input[0].metadata_props.add(key="workbench.shape", value="[1, 1, 4, 4]")
    proto.graph.input[0].metadata_props.add(key="workbench.once_open", value="[2]")
    assert len(describe(written(folder / "whole.onnx", proto.SerializeToString()))[0].layers) == 5
    return proto.SerializeToString()


@seeded(150)
@given(SEEDS)
def test_onnx(folder, onnx_bytes, random):
    proto = onnx.load_model_from_string(onnx_bytes)
    for _ in range(random.randint(1, 3)):
        damage_message(random, proto)
    for content in (proto.SerializeToString(), damaged_bytes(random, onnx_bytes)):
        value_or_refusal(describe, written(folder / "n.onnx", content))


def uncompressed(content):
    """A MAT-file whose variables are stored as they are, so that damage reaches past the checksum."""
    header, body, at = bytearray(content[:128]), b"", 128
    while at < len(content):
        size = int.from_bytes(content[at + 4 : at + 8], "little")
        if at == int.from_bytes(content[116:124], "little"):
            header[116:124] = (128 + len(body)).to_bytes(8, "little")
        body += zlib.decompress(content[at + 8 : at + 8 + size]) if content[at] == 15 else content[at : at + 8 + size]
        at += 8 + size
    return bytes(header) + body


@pytest.fixture(scope="module")
def mat_bytes(folder):
    layers = [files.features(3), files.dense("fc", files.random(2, 3), files.random(2)), files.layer("ReLU", "relu")]
    content = uncompressed(files.write(folder, net=files.dlnetwork(layers)).read_bytes())
    assert describe(written(folder / "whole.mat", content))[0].parameters == 8
    return content


@seeded(60)
@given(SEEDS)
def test_mat(folder, mat_bytes, random):
    value_or_refusal(describe, written(folder / "n.mat", damaged_bytes(random, mat_bytes, start=116)))


@seeded(60)
@given(SEEDS)
def test_mat_with_any_value_in_a_layers_property(folder, random):
    weights, bias = files.random(3, 3, 1, 2), files.random(1, 1, 2)
    window = {"Stride": [1, 1], "PaddingSize": [0, 0, 0, 0], "PaddingMode": "manual"}
    layers = {
        "ImageInput": {"InputSize": [6, 6, 1], "Normalization": "zerocenter", "Mean": 0.5},
        "Convolution2D": {"Weights": weights, "Bias": bias, "DilationFactor": [1, 1], **window},
        "MaxPooling2D": {"PoolSize": [2, 2], **window},
        "FullyConnected": {"Weights": files.random(2, 18), "Bias": files.random(2)},
    }

    def path():
        return files.write(folder, net=files.series(*(files.layer(kind, kind, **own) for kind, own in layers.items())))

    fields = random.choice(list(layers.values()))
    odd = [0, -1, 0.5, 2**30, float("nan"), "same", [], [2**30] * 2, [1, 2, 3], files.random(2, 2, 2, 2, 2), {"a": 1}]
    fields[random.choice(list(fields))] = random.choice([*odd, files.cell(1, "a")])
    value_or_refusal(describe, path())


@seeded(100)
@given(SEEDS)
def test_arrays(folder, random):
    array, content, suffix = np.ones((3, 4), np.float32), io.BytesIO(), random.choice(["npy", "npz", "mat"])
    if suffix == "mat":
        matio.save_to_mat(str(folder / "x.mat"), {"x": array}, version="v7", do_compression=False)
        content.write((folder / "x.mat").read_bytes())
    elif suffix == "npy":
        np.save(content, array.astype(random.choice(["f2", "i8", "c8", "U3", "M8[s]", "?", "f4,f4"])))
    else:
        random.choice([np.savez, np.savez_compressed])(content, x=array, labels=np.arange(3))
    value_or_refusal(scan, written(folder / f"x.{suffix}", damaged_bytes(random, content.getvalue())), 4)


CELLS = st.sampled_from(["", "1", "0,5", "1.5e999", "x", "label", "0.png", "²", "٣", "9" * 5000, '"', "#", "total"])
SHEETS = st.builds(
    lambda rows, mark: "\n".join(mark.join(row) for row in rows).encode(),
    st.lists(st.lists(CELLS | st.text(max_size=3), max_size=4), max_size=5),
    st.sampled_from(",;\t "),
)


@seeded(100)
@given(SHEETS | st.binary(max_size=20) | SEEDS.map(lambda random: damaged_bytes(random, b"sep=;\nx_0;x_1\n1;2\n")))
def test_tables_labels_and_class_names(folder, content):
    value_or_refusal(scan, written(folder / "x.csv", content), 2)
    value_or_refusal(read_class_names, folder / "x.csv")
    written(folder / "labelled" / "labels.csv", content)
    Image.new("L", (2, 2)).save(folder / "labelled" / "0.png")
    value_or_refusal(scan, folder / "labelled", 1, 2, 2)


@seeded(50)
@given(
    st.lists(st.tuples(*[st.floats(width=32, allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_gives_the_numbers_that_were_written(folder, rows, delimiter, encoding):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("x_0", "x_1"), *rows])
    tensor = TensorInfo(name="x", dtype="float32", shape=("batch", 2))
    path = written(folder / "x.csv", text.getvalue().encode(encoding))
    samples = open_samples(str(path), Signature(inputs=(tensor,), outputs=(tensor,)), Preprocessing())
    np.testing.assert_array_equal(samples.read(0, samples.count)["x"], np.float32(rows))


@pytest.mark.filterwarnings("ignore:::PIL")
@seeded(100)
@given(SEEDS)
def test_images(folder, random):
    image, content = Image.frombytes("RGB", (5, 3), random.randbytes(45)), io.BytesIO()
    (exif := Image.Exif())[0x0112] = 6
    image.save(content, random.choice(["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]), exif=exif)
    written(folder / "images" / "0.png", damaged_bytes(random, content.getvalue()))
    found = scan(folder / "images", 3, 4, 4)
    assert found.count + len(found.skipped) == 1


@seeded(30)
@given(SEEDS, JSON)
def test_calibration_files_and_baselines(folder, random, value):
    for name, read in (("calibration_v1.json", read_calibration), ("baseline_v1.json", read_baseline)):
        whole = (FIXTURES / name).read_bytes()
        for content in (damaged_json(random, json.loads(whole), value), damaged_bytes(random, whole)):
            value_or_refusal(read, written(folder / name, content))
    table = uncompressed((FIXTURES / "calibration_v1.mat").read_bytes())
    value_or_refusal(read_table, written(folder / "table.mat", damaged_bytes(random, table, start=116)))
    value_or_refusal(read_cache, damaged_bytes(random, b"TRT-8601-Entropy\nx: 3c010a14\ny: 3d80\n"), folder)


@seeded(80)
@given(SEEDS, JSON)
def test_projects(folder, random, value):
    def show(path):
        with Workspace(path) as workspace:
            return workspace.engines, workspace.edits, workspace.history, workspace.recommendation

    whole = (FIXTURES / "project_v1" / "policy.wbproj").read_bytes()
    for content in (damaged_json(random, json.loads(whole), value), damaged_bytes(random, whole)):
        value_or_refusal(show, written(folder / "p.wbproj", content))
