"""What other systems need, as far as it can be tried from Linux on x86-64. The Jetson here is a stand-in."""

import ctypes
import shutil
import subprocess
import sys

import pytest

import bootstrap
from workbench.base import files
from workbench.jobs import windows
from workbench.targets import host
from workbench.targets.c.toolchain import HOST
from workbench.targets.cudnn import toolchain


def test_on_a_jetson_bootstrap_leaves_cuda_to_jetpack_and_qt_to_pip(monkeypatch, tmp_path):
    commands = []
    for name, value in {"IS_JETSON": True, "is_arm_linux": lambda: True, "VENV": tmp_path}.items():
        monkeypatch.setattr(bootstrap, name, value)
    monkeypatch.setattr(bootstrap, "PYTHON", tmp_path / "python")
    monkeypatch.setattr(bootstrap, "call", lambda *words: commands.append(words) or 0)
    monkeypatch.setattr(bootstrap.subprocess, "call", lambda words: commands.append(words) or 0)
    bootstrap.install({"gpu", "tensorrt", "test"})
    making, (*_, constraints, _, project) = commands
    assert "--system-site-packages" in making
    assert project.endswith("[test]")
    assert ("onnx==" in constraints.read_text(), "PySide6" in constraints.read_text()) == (True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="the cudnn target is for Linux")
def test_on_a_jetson_nobody_is_told_to_install_nvidias_wheels(monkeypatch, tmp_path):
    monkeypatch.setattr(host, "_JETSON_RELEASE", tmp_path)
    monkeypatch.setattr(toolchain, "_nvcc_candidates", list)
    with pytest.raises(toolchain.MissingTool, match="JetPack") as refusal:
        toolchain.find_toolchain()
    assert refusal.value.command == ""


def test_the_windows_workers_have_a_console_python(monkeypatch, tmp_path):
    (tmp_path / "python.exe").touch()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "pythonw.exe"))
    assert windows.console_python() == str(tmp_path / "python.exe")


def test_the_limits_of_a_windows_job_are_laid_out_as_in_winnt_h():
    assert (ctypes.sizeof(windows._Limits), windows._Limits.flags.offset) == (144, 16)


def test_on_windows_a_file_that_is_open_for_a_moment_is_still_replaced(monkeypatch, tmp_path):
    refusals, replace = [PermissionError(13, "Access is denied")] * 2, files.Path.replace

    def as_on_windows(source, destination):
        if refusals:
            raise refusals.pop()
        return replace(source, destination)

    monkeypatch.setattr(files.Path, "replace", as_on_windows)
    monkeypatch.setattr(files, "sys", type("sys", (), {"platform": "win32"}))
    files.write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize("source", ["workers.c", "timing.c"])
def test_the_code_around_a_c_network_compiles_for_windows(tmp_path, source):
    pytest.importorskip("ziglang")
    shutil.copytree(HOST, tmp_path, dirs_exist_ok=True)
    flags = ["--target=x86_64-windows-gnu", "-std=c99", "-Wall", "-Wextra", "-Werror", "-c", source, "-o", "out.obj"]
    subprocess.run([sys.executable, "-m", "ziglang", "cc", *flags], cwd=tmp_path, check=True)
    assert (tmp_path / "out.obj").read_bytes()[:2] == b"\x64\x86"
    assert b"pthread" not in (tmp_path / "out.obj").read_bytes()
