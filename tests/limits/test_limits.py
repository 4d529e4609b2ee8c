"""Small files that ask for far too much are refused, with the limit and what to do."""

import os
import struct
import zipfile
import zlib

import h5py
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from tests.network.importers.matlab import files
from tests.support import ROOT, network, workbench, write_network
from workbench import InputError, WorkbenchError
from workbench.base import limits
from workbench.data.arrays import read_arrays
from workbench.data.class_names import read_class_names
from workbench.data.csv_file import read_csv
from workbench.data.dataset import fingerprint_of, sample_files
from workbench.gate.baseline import read_baseline
from workbench.network.importers.matlab.matfile import load_variables
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.precision.calibration.file import read_calibration
from workbench.project.file import read_project

RELU = "n (float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }"
MAT_HEADER = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"


def of_nodes(folder, nodes, functions=()):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    model = helper.make_model(helper.make_graph(nodes, "n", [x], [y]), opset_imports=imports, functions=functions)
    (folder / "n.onnx").write_bytes(model.SerializeToString())
    return folder / "n.onnx"


def calling(folder, calls):
    """A network that calls f0. `calls` has, for each function, the layers of its chain."""

    def chain(ops):
        names = ["x", *(f"t{at}" for at in range(len(ops) - 1)), "y"]
        domains = ["own" if op.startswith("f") else "" for op in ops]
        return [helper.make_node(op, [names[at]], [names[at + 1]], domain=domains[at]) for at, op in enumerate(ops)]

    imports = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    functions = [helper.make_function("own", f"f{n}", ["x"], ["y"], chain(ops), imports) for n, ops in enumerate(calls)]
    return of_nodes(folder, chain(["f0"]), functions)


def looping(folder, count, goes_on="Identity(go)"):
    text = f"""n (float[batch, 4] x) => (float[batch, 4] y) {{
        y = Loop(count, yes, x) <body = b (int64 i, bool go, float[batch, 4] a) => (bool on, float[batch, 4] z) {{
            on = {goes_on} z = Sin(a) }}> }}"""
    return write_network(folder / "loop.onnx", text, {"count": np.int64(count), "yes": True, "zero": np.int64(0)})


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def cell(sizes, *members):
    start = element(6, struct.pack("<II", 1, 0)) + element(5, struct.pack("<ii", *sizes)) + element(1, b"c")
    return element(14, start + b"".join(members))


@pytest.mark.parametrize(
    ("read", "limit"),
    [
        (read_onnx, limits.ONNX_FILE),
        (load_variables, limits.MAT_FILE),
        (read_csv, limits.TABLE),
        *((read, limits.DOCUMENT) for read in (read_project, read_calibration, read_baseline, read_class_names)),
    ],
)
def test_a_file_that_is_too_large_or_has_no_end_is_not_read(tmp_path, read, limit):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(limit.most + 1)
    with pytest.raises(InputError, match=f"the limit is {limit}"):
        read(tmp_path / "large")
    (tmp_path / "large").unlink()
    os.mkfifo(tmp_path / "pipe")
    for reader in (read, fingerprint_of):
        with pytest.raises(InputError, match="a pipe or a device"):
            reader(tmp_path / "pipe")


def test_the_manual_states_every_limit():
    page = (ROOT / "docs" / "reference" / "limits.md").read_text("utf-8")
    stated = {name: str(each) in page for name, each in vars(limits).items() if isinstance(each, limits.Limit)}
    assert stated and all(stated.values()), stated


def test_too_many_layers_are_refused_by_the_command(tmp_path):
    path = of_nodes(tmp_path, [helper.make_node("Relu", ["x"], ["y"])] * (limits.LAYERS.most + 1))
    error = workbench("new", path, "-o", tmp_path / "p.wbproj", status=2).stderr
    assert "has 100,001 layers, and the limit is 100,000 layers" in error
    assert not (tmp_path / "p.wbproj").exists()


@pytest.mark.parametrize(
    ("calls", "refusal"),
    [
        ([["f0"]], "'f0' calls itself"),
        ([["f1"], ["Relu", "f0"]], "'f0' calls itself"),
        ([["Relu"], ["f1"]], "'f1' calls itself"),
        ([*([f"f{n + 1}"] * 4 for n in range(25)), ["Relu"]], "the limit is 100,000 layers"),
        ([*([f"f{n + 1}"] for n in range(2000)), ["Relu"]], "nested more than the limit of 30 levels"),
    ],
)
def test_functions_that_would_explode_are_refused(tmp_path, calls, refusal):
    with pytest.raises(InputError, match=refusal):
        read_onnx(calling(tmp_path, calls))


@pytest.mark.parametrize("depth", [30, 31, 200])
def test_subgraphs_nest_as_far_as_the_limit(tmp_path, depth):
    proto = onnx.load(write_network(tmp_path / "n.onnx", RELU, {"yes": True}))
    node = proto.graph.node[0]
    for level in range(depth):
        node.op_type, node.input[0] = "If", "yes"
        for side in ("else", "then"):
            graph = node.attribute.add(name=f"{side}_branch", type=onnx.AttributeProto.GRAPH).g
            graph.output.add(name=f"{side}{level}")
            inner = graph.node.add(op_type="Relu", input=["x"], output=[f"{side}{level}"])
        node = inner
    (tmp_path / "n.onnx").write_bytes(proto.SerializeToString())
    if depth <= limits.NESTING.most:
        assert len(list(read_onnx(tmp_path / "n.onnx").graph.all_nodes())) == 2 * depth + 1
    else:
        with pytest.raises(InputError, match="nested more than the limit of 30 levels"):
            read_onnx(tmp_path / "n.onnx")


@pytest.mark.parametrize(
    "text",
    [
        "n (float[1, 100000, 100000] x) => (float y) { y = ReduceSum<keepdims=0>(x) }",
        "n (float x) => (float y) { a = ConstantOfShape(sizes) b = Add(a, x) y = ReduceSum<keepdims=0>(b) }",
        "n (float x) => (float y) { s = Abs(sizes) a = Expand(one, s) b = Add(a, x) y = ReduceSum<keepdims=0>(b) }",
        "n (float x) => (float y) { a = Range(one, far, one) b = Add(a, x) y = ReduceSum<keepdims=0>(b) }",
    ],
)
def test_a_tensor_past_the_limit_is_never_made(tmp_path, text):
    with pytest.raises(InputError, match=r"The tensor '[xa]' has .* the limit is 2,147,483,648 values"):
        simplify(network(tmp_path, text, {"sizes": [2**32, 2**32], "one": 1.0, "far": 1e12}))


def test_an_attribute_of_the_wrong_type_is_named(tmp_path):
    text = "n (float[1, 4] x) => (float[1, 1] y) { y = Gemm<transB=1.0>(x, x) }"
    with pytest.raises(InputError, match="the attribute transB of the layer 'Gemm' is of the wrong type"):
        network(tmp_path, text)


def test_a_resize_whose_size_overflows_still_opens_for_repair(tmp_path):
    model = network(tmp_path, "n (float[1, 4] x) => (float[1, ?] y) { y = Resize(x, , s) }", {"s": [1.0, 1e38]})
    assert [node.op_type for node in model.graph] == ["Resize"]


def test_a_weight_cannot_claim_more_than_the_limit(tmp_path):
    proto = onnx.load(write_network(tmp_path / "n.onnx", RELU, {"w": [1.0]}))
    proto.graph.initializer[0].dims[:] = [2**20, 2**20]
    onnx.save(proto, tmp_path / "n.onnx")
    with pytest.raises(InputError, match="the weight 'w' has 1,099,511,627,776 values"):
        read_onnx(tmp_path / "n.onnx")


def test_many_large_constants_are_not_all_folded(tmp_path):
    lines = " ".join(f"a{n} = Expand(yes, size) x{n + 1} = And(x{n}, a{n})" for n in range(70))
    model = network(tmp_path, f"n (bool x0) => (bool[?] x70) {{ {lines} }}", {"yes": True, "size": [2**22]})
    with pytest.raises(InputError, match=r"constant arithmetic makes .* the limit is 268,435,456 values"):
        simplify(model)


def test_a_large_constant_is_left_to_the_engine(tmp_path):
    text = "n (float x) => (float y) { a = Range(one, far, one) b = Add(a, x) y = ReduceSum<keepdims=0>(b) }"
    model = network(tmp_path, text, {"one": 1.0, "far": 2e9})
    with limits.memory_for_reading(tmp_path, 0):
        assert [node.op_type for node in simplify(model).graph] == ["Range", "Add", "ReduceSum"]


def test_a_shape_or_a_batch_past_the_limit_changes_nothing(workspace, tmp_path):
    workspace.set_source(write_network(tmp_path / "n.onnx", RELU.replace("4", "40000"))).result()
    before = workspace.project.recipe
    for job in (workspace.set_shapes({"x": (60_000, 40_000)}), workspace.build("ort-cpu", batch=60_000)):
        with pytest.raises(InputError, match="the limit is 2,147,483,648 values"):
            job.result()
    assert workspace.project.recipe == before


def test_a_loop_that_is_sure_to_run_too_long_is_refused(tmp_path):
    with pytest.raises(InputError, match="the limit is 10,000,000 turns"):
        read_onnx(looping(tmp_path, 2**62))
    assert len(read_onnx(looping(tmp_path, 2**62, "Less(i, zero)")).graph) == 1


def test_a_worker_that_makes_no_progress_fails_alone(workspace, tmp_path, monkeypatch):
    workspace.set_source(looping(tmp_path, 2**62, "GreaterOrEqual(i, zero)")).result()
    with monkeypatch.context() as patch, pytest.raises(WorkbenchError, match="no progress within the limit of 1 s"):
        patch.setenv("WORKBENCH_MAX_STEP_S", "1")
        workspace.rename("y", "out").result()
    assert [layer.op for layer in workspace.inspect().result().layers] == ["Loop"]


def test_a_worker_that_takes_too_much_memory_fails_alone(workspace, tmp_path, monkeypatch):
    path = write_network(tmp_path / "n.onnx", "n (float[batch, 50000000] x) => (float[batch, ?] y) { y = Sin(x) }")
    workspace.set_source(path).result()
    with monkeypatch.context() as patch, pytest.raises(WorkbenchError, match="the limit of 600 MB of memory"):
        patch.setenv("WORKBENCH_MAX_MEMORY_GB", "0.6")
        workspace.rename("y", "out").result()
    assert [layer.op for layer in workspace.inspect().result().layers] == ["Sin"]
    monkeypatch.setenv("WORKBENCH_MAX_MEMORY_GB", "lots")
    with pytest.raises(InputError, match="WORKBENCH_MAX_MEMORY_GB is 'lots'"):
        workspace.inspect().result()


def test_mat_files_that_would_explode_are_refused(tmp_path):
    deep = cell((0, 0))
    for _ in range(limits.MAT_NESTING.most + 1):
        deep = cell((1, 1), deep)
    packed = zlib.compress(struct.pack("<II", 14, 2**32 - 8))
    for content, refusal in (
        (deep, "nested more than the limit of 100 levels"),
        (struct.pack("<II", 15, len(packed)) + packed, "Unpacked, .* the limit is 4.00 GB"),
        (cell((2**15, 2**15)), "takes more memory"),
    ):
        (tmp_path / "n.mat").write_bytes(MAT_HEADER + content)
        with pytest.raises(InputError, match=refusal):
            load_variables(tmp_path / "n.mat")
    with h5py.File(path := files.write(tmp_path, "v7.3", x=1.0), "r+") as file:
        file.create_dataset("large", (2**20, 2**20), "f4", chunks=(16, 16))
    with pytest.raises(InputError, match=r"Unpacked, .* the limit is 4.00 GB"):
        load_variables(path)


def test_an_archive_that_inflates_is_not_unpacked(workspace, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = 10**12
    with pytest.raises(InputError, match=r"Unpacked, .* the limit is 16.0 GB"):
        read_arrays(tmp_path / "a.npz", "x")
    with pytest.raises(InputError, match=r"Unpacked, .* the limit is 16.0 GB"):
        workspace.verify(tmp_path / "a.npz").result()


def test_too_many_samples_or_pixels_are_refused(workspace, tmp_path):
    workspace.set_source(write_network(tmp_path / "n.onnx", RELU)).result()
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float16, (limits.SAMPLES.most + 1, 4)).flush()
    with pytest.raises(InputError, match="the limit is 10,000,000 samples"):
        workspace.set_data(validation=tmp_path / "x.npy").result()
    workspace.set_source("sample:digits").result()
    (tmp_path / "images").mkdir()
    Image.new("L", (28, 28)).save(tmp_path / "images" / "fine.png")
    for side in (12_000, 100_000):
        (tmp_path / "images" / "huge.pgm").write_bytes(b"P5 %d %d 255 \0" % (side, side))
        with pytest.raises(InputError, match=r"huge.pgm has more than the limit of 128,000,000 pixels"):
            workspace.set_data(validation=tmp_path / "images").result()


def test_folders_cannot_multiply_through_links(tmp_path):
    levels = [tmp_path / str(level) for level in range(limits.FOLDER_NESTING.most + 2)]
    for folder, below in zip(levels, [*levels[1:], tmp_path / "none"], strict=True):
        folder.mkdir()
        for name in "ab":
            (folder / name).symlink_to(below)
    (levels[-1] / "one.png").touch()
    assert len(sample_files(levels[-3])) == 4
    with pytest.raises(InputError, match="more than the limit of 100 ways"):
        sample_files(levels[1])
    with pytest.raises(InputError, match="nested more than the limit of 30 levels"):
        sample_files(levels[0])


@pytest.mark.parametrize(
    ("formula", "refusal"), [("x+" * 2000 + "x", "at most 4000 characters"), ("-" * 101 + "x", "limit of 100 levels")]
)
def test_a_formula_has_a_length_and_a_depth(workspace, tmp_path, formula, refusal):
    workspace.set_source(write_network(tmp_path / "n.onnx", RELU)).result()
    with pytest.raises(InputError, match=refusal):
        workspace.replace("Relu", "formula", {"formula": formula}).result()
