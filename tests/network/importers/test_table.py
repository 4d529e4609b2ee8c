import pickle
import shutil
import subprocess
import sys
import zipfile

import pytest

from workbench import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.importers.reading import read_network
from workbench.network.importers.table import FOREIGN_SUFFIXES, IMPORTERS, NETWORK_SUFFIXES, importer_for
from workbench.network.source import network_file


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
        ("m.pt", lambda path: zipped(path, "m/constants.pkl"), "--trust"),
        ("m.pt2", lambda path: zipped(path, "m/archive_format"), "--trust"),
        ("renamed.onnx", lambda path: zipped(path, "m/data.pkl"), "--trust"),
        ("m.pth", lambda path: path.write_bytes(pickle.dumps(LeavesAMark())), "--trust"),
        ("m.pkl", lambda path: path.write_bytes(pickle.dumps(LeavesAMark())), "skl2onnx.to_onnx"),
        ("m.pkl", lambda path: path.write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, 2)), "--trust"),
        ("m.keras", lambda path: zipped(path, "model.weights.h5"), "--trust"),
        ("m.h5", lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n"), "--trust"),
        ("m.pt2", lambda path: path.write_text("version https://git-lfs"), "git lfs pull"),
        ("m.zip", lambda path: zipped(path, "policy.pth"), "Stable-Baselines3"),
        ("m.pb", lambda path: path.write_bytes(b"\n\x05input"), "tf2onnx.convert --graphdef"),
        ("m", saved_model, "tf2onnx.convert --saved-model"),
    ],
)
def test_reading_never_loads_a_file_that_can_run_code_and_says_what_to_do(tmp_path, monkeypatch, name, make, line):
    monkeypatch.chdir(tmp_path)
    make(tmp_path / name)
    with pytest.raises(InputError) as raised:
        read_network(name, Reporter())
    assert line in raised.value.fix
    assert not (tmp_path / "mark").exists()


def test_a_file_is_recognized_by_its_content_and_a_plain_folder_is_no_network(tmp_path):
    shutil.copy(network_file("sample:digits"), tmp_path / "digits.pb")
    (tmp_path / "agent.onnx").write_bytes(b"MATLAB 5.0 MAT-file")
    (tmp_path / "folder.mat").mkdir()
    assert read_network(str(tmp_path / "digits.pb"), Reporter())[0].graph.outputs
    assert importer_for(tmp_path / "agent.onnx").title == "a MAT-file"
    assert importer_for(tmp_path / "folder.mat") is None


def test_each_row_reads_converts_or_advises_and_gives_its_suffixes():
    assert all(bool(each.reader) + bool(each.converter) + bool(each.advice) == 1 for each in IMPORTERS)
    assert {".onnx", ".mat"} <= set(NETWORK_SUFFIXES) - set(FOREIGN_SUFFIXES)


def test_the_table_is_read_without_a_runtime():
    code = "import sys, workbench.network.importers.table; print({'onnx', 'onnx_ir', 'matio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
