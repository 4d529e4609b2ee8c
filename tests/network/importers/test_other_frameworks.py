import pickle
import zipfile

import pytest

from workbench import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.importers.registry import read_network


class LeavesAMark:
    def __reduce__(self):
        return open, ("mark", "w")


def zipped(path, member):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, pickle.dumps(LeavesAMark()))


def saved_model(path):
    path.mkdir()
    (path / "saved_model.pb").touch()


@pytest.mark.parametrize(
    ("name", "make", "line"),
    [
        ("m.pt", lambda path: zipped(path, "m/data.pkl"), "torch.onnx.export(model"),
        ("renamed.onnx", lambda path: zipped(path, "m/data.pkl"), "torch.onnx.export(model"),
        ("m.pth", lambda path: path.write_bytes(pickle.dumps(LeavesAMark())), "torch.onnx.export(model"),
        ("m.keras", lambda path: zipped(path, "model.weights.h5"), "format='onnx'"),
        ("m.h5", lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n"), "format='onnx'"),
        ("m.tflite", lambda path: path.write_bytes(b"\x1c\0\0\0TFL3"), "tf2onnx.convert --tflite"),
        ("m.pb", lambda path: path.write_bytes(b"\n\x05input"), "tf2onnx.convert --graphdef"),
        ("m", saved_model, "tf2onnx.convert --saved-model"),
    ],
)
def test_a_frameworks_file_gets_its_export_lines_and_is_not_loaded(tmp_path, monkeypatch, name, make, line):
    monkeypatch.chdir(tmp_path)
    make(tmp_path / name)
    with pytest.raises(InputError) as raised:
        read_network(name, Reporter())
    assert line in raised.value.fix
    assert not (tmp_path / "mark").exists()
