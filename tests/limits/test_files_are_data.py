"""Opening a file runs nothing from it, and reads nothing outside its folder."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from matio.utils.matclass import MatlabFunction
from onnx import TensorProto, helper
from PIL import EpsImagePlugin, Image

from tests.network.importers.matlab import files
from tests.support import FIXTURES, write_network
from workbench import InputError, Workspace
from workbench.jobs.reporter import Reporter
from workbench.network.importers.matlab.matfile import load_variables
from workbench.network.importers.reading import read_network
from workbench.network.reference.evaluator import Reference
from workbench_resources.bundle.pictures import decoded

PLACES = ["initializer", "constant", "sparse", "subgraph", "function", "function's subgraph", "function's default"]


class Touch:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def with_external_weight(folder, place, location):
    """y = x + w, where w is in another file, and is declared at one of the places where ONNX can hold a tensor."""
    w = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
    w.external_data.add(key="location", value=str(location))
    x, y, out = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in ("x", "y", "out"))
    branch = helper.make_graph([helper.make_node("Identity", ["w"], ["out"])], "branch", [], [out], [w])
    yes = helper.make_node("Constant", [], ["yes"], value=onnx.numpy_helper.from_array(np.array(True)))
    sparse = helper.make_sparse_tensor(w, onnx.numpy_helper.from_array(np.arange(2)), [2])
    nodes = [helper.make_node("Constant", [], ["k"], value=w)]
    if place == "initializer":
        nodes = [helper.make_node("Identity", ["w"], ["k"])]
    elif place == "sparse":
        nodes = [helper.make_node("Constant", [], ["k"], sparse_value=sparse)]
    elif place.endswith("subgraph"):
        nodes = [yes, helper.make_node("If", ["yes"], ["k"], then_branch=branch, else_branch=branch)]
    defaults = [helper.make_attribute("value", w)] if place.endswith("default") else []
    if defaults:
        nodes[0].attribute[0].CopyFrom(onnx.AttributeProto(name="value", ref_attr_name="value", type="TENSOR"))
    imports, functions = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)], []
    if place.startswith("function"):
        functions = [helper.make_function("own", "F", [], ["k"], nodes, imports, attribute_protos=defaults)]
        nodes = [helper.make_node("F", [], ["k"], domain="own")]
    nodes.append(helper.make_node("Add", ["x", "k"], ["y"]))
    graph = helper.make_graph(nodes, "n", [x], [y], [w] if place == "initializer" else [])
    model = helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=10)
    (folder / "n.onnx").write_bytes(model.SerializeToString())
    return str(folder / "n.onnx")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The network's own. Beside it, in the current folder, lies a file that must not be read."""
    monkeypatch.chdir(tmp_path)
    np.float32([666, 666]).tofile(tmp_path / "w.bin")
    (tmp_path / "own").mkdir()
    return tmp_path / "own"


@pytest.mark.parametrize("place", PLACES)
def test_external_weights_are_read_only_from_the_networks_folder(folder, place):
    secret = folder.parent / "w.bin"
    (folder / "link.bin").symlink_to(secret)
    (folder / "up").symlink_to(folder.parent)
    (folder / "hard.bin").hardlink_to(secret)
    for location in ("../w.bin", secret, "link.bin", "up/w.bin", "hard.bin", "..\\w.bin", "C:\\w.bin", "//host/w.bin"):
        with pytest.raises(InputError, match="outside its own folder"):
            read_network(with_external_weight(folder, place, location), Reporter())
    path = with_external_weight(folder, place, "w.bin")
    with pytest.raises(InputError, match=r"w\.bin, which is missing"):
        read_network(path, Reporter())
    np.float32([1, 2]).tofile(folder / "w.bin")
    if place != "sparse":  # Those do not open, wherever their values are.
        model, source = read_network(path, Reporter())
        assert list(source.side_files) == ["w.bin"]
        assert Reference(model).run({"x": np.float32([10, 10])})["y"].tolist() == [11, 12]


def test_a_project_cannot_name_weights_outside_the_networks_folder(workspace, folder):
    np.float32([1, 2]).tofile(folder / "w.bin")
    workspace.set_source(with_external_weight(folder, "initializer", "w.bin")).result()
    path = workspace.save(folder / "p.wbproj")
    path.write_text(path.read_text().replace('"w.bin"', '"../w.bin"'))
    with Workspace(path) as opened:
        opened.inspect().result()
        assert list(opened.project.recipe.network.source.side_files) == ["w.bin"]


@pytest.mark.parametrize("location", ["a\0b", "x" * 300, "x/" * 3000], ids=["null", "name", "path"])
def test_a_project_with_a_path_that_no_system_takes_is_refused(tmp_path, location):
    text = (FIXTURES / "project_v1" / "policy.wbproj").read_text()
    (tmp_path / "p.wbproj").write_text(text.replace('"policy.onnx"', json.dumps(location)))
    with pytest.raises(InputError, match="cannot be the path of a file"):
        Workspace(tmp_path / "p.wbproj")


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_a_mat_file_cannot_draw_on_other_files(folder, way):
    with h5py.File(other := folder.parent / "other.h5", "w") as file:
        file["w"] = np.ones((1, 2), np.float32)
    with h5py.File(path := files.write(folder, "v7.3", x=1.0), "r+") as file:
        if way == "link":
            file["w"] = h5py.ExternalLink(other, "w")
        elif way == "storage":
            file.create_dataset("w", (1, 2), "f4", external=[(folder.parent / "w.bin", 0, 8)])
        else:
            layout = h5py.VirtualLayout((1, 2), "f4")
            layout[:] = h5py.VirtualSource(other, "w", (1, 2))
            file.create_virtual_dataset("w", layout)
    with pytest.raises(InputError, match="refers to data in other files"):
        load_variables(path)


def test_no_file_is_unpickled(workspace, tmp_path):
    ran = tmp_path / "ran"
    workspace.set_source(write_network(tmp_path / "n.onnx", "n (float[b, 1] x) => (float[b, 1] y) { y = Relu(x) }"))
    np.save(tmp_path / "array.npy", np.array([[Touch(ran)]]))
    np.savez(tmp_path / "array.npz", x=np.array([[Touch(ran)]]))
    paths = [tmp_path / "array.npy", tmp_path / "array.npz"]
    for suffix in ("npy", "mat", "pt", "onnx"):
        paths.append(tmp_path / f"pickle.{suffix}")
        paths[-1].write_bytes(pickle.dumps(Touch(ran)))
    readers = [workspace.set_source, workspace.set_recording, workspace.load_calibration, workspace.import_results]
    readers += [workspace.gate, workspace.verify, lambda path: workspace.set_data(validation=path)]
    for path in paths:
        with pytest.raises(InputError):
            Workspace(path)
        for read in readers:
            with pytest.raises(InputError):
                read(path).result()
    assert not ran.exists()
    np.load(paths[0], allow_pickle=True)
    assert ran.exists()


def test_a_function_handle_in_a_mat_file_stays_text(workspace, tmp_path):
    code = f"@(x)__import__('pathlib').Path('{tmp_path / 'ran'}').touch()"
    handle = MatlabFunction(files.stored({"function_handle": {"function": code, "type": "anonymous"}}))
    layers = [files.features(2), files.layer("Function", "f", PredictFcn=handle)]
    workspace.set_source(files.write(tmp_path, net=files.series(*layers))).result()
    assert [finding.layer for finding in workspace.check("ort-cpu").result()] == ["f"]
    with pytest.raises(InputError, match="The formula cannot use"):
        workspace.replace("f", "formula", {"formula": code.removeprefix("@(x)")}).result()
    assert not (tmp_path / "ran").exists()


def test_postscript_under_an_images_name_is_not_given_to_ghostscript(tmp_path):
    Image.new("L", (4, 4)).save(path := tmp_path / "photo.png", "EPS")
    with Image.open(path) as image:
        assert isinstance(image, EpsImagePlugin.EpsImageFile)
    with pytest.raises(OSError, match="cannot identify"):
        decoded(path)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("c", {"compiler": "./run"}),
        ("c", {"instructions": "portable -fplugin=./run"}),
        ("c", {"c_name": "../run"}),
        ("cudnn", {"compute_capability": "9.0 -ccbin ./run"}),
        ("tensorrt-rtx", {"plugins": ["./run"]}),
        ("os:system", {}),
    ],
)
def test_a_project_cannot_name_a_program_a_flag_or_a_library(tmp_path, target, options):
    path = shutil.copytree(FIXTURES / "project_v1", tmp_path / "project") / "policy.wbproj"
    document = json.loads(path.read_text())
    engine = {"target": target, "options": options, "budget": None, "device": "cpu" if target == "c" else "cuda:0"}
    document["recipe"]["engines"] = [document["recipe"]["engines"][0] | engine]
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=next(iter(options), target)), Workspace(path) as workspace:
        workspace.rebuild().result()


@pytest.mark.parametrize("name", ["../escaped", "/tmp/escaped", "a/../../escaped", "..\\escaped"])
def test_a_bundle_cannot_reach_outside_its_folder(workspace, tmp_path, name):
    with zipfile.ZipFile(path := shutil.copy(FIXTURES / "bundle_v1.zip", tmp_path), "a") as archive:
        archive.extractall(tmp_path / "bundle")
        archive.writestr(name, "text")
    with pytest.raises(InputError, match="outside the bundle"):
        workspace.verify(path).result()
    manifest = json.loads((path := tmp_path / "bundle" / "manifest.json").read_text())
    path.write_text(json.dumps(manifest | {"files": manifest["files"] | {name: "0"}}))
    with pytest.raises(InputError, match="does not list a bundle's files"):
        workspace.verify(path.parent).result()


def test_verify_says_that_it_runs_the_engine_and_runs_no_code_that_has_changed(workspace, tmp_path):
    shutil.unpack_archive(FIXTURES / "bundle_v1.zip", bundle := tmp_path / "bundle")
    (bundle / "numpy.py").write_text(code := f"open({str(tmp_path / 'ran')!r}, 'w')")
    job = workspace.verify(bundle)
    assert job.result().outcome == "passed"
    assert "Running the bundle's engine on its test vectors" in job.log
    (bundle / "run.py").write_text(code)
    assert workspace.verify(bundle).result().report == "run.py has changed since it was exported."
    assert not (tmp_path / "ran").exists()
