"""How a command ends when the world interferes: real signals, pipes and terminals."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.support import workbench
from workbench.cli.terminal import Terminal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals, devices and terminals")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project = tmp_path_factory.mktemp("made") / "p.wbproj"
    workbench("new", "sample:digits", "-o", project)
    return project.read_bytes()


@pytest.fixture
def start(tmp_path, made):
    """Starts a command beside a project, in a process group of its own as a shell would."""
    (tmp_path / "p.wbproj").write_bytes(made)
    (tmp_path / "temporary").mkdir()
    variables = {"TMPDIR": str(tmp_path / "temporary"), "WORKBENCH_CACHE": str(tmp_path / "cache"), "TERM": "xterm"}
    started = []

    def start(line, **streams):
        started.append(
            subprocess.Popen(
                [sys.executable, "-m", "workbench", *line.split()],
                cwd=tmp_path,
                env=os.environ | variables,
                process_group=0,
                # A runner that was started in the background, or by nohup, hands down ignored signals.
                preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)],
                **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | streams,
            )
        )
        return started[-1]

    yield start
    for command in started:
        command.kill()
        command.wait()


def wait_until(command, condition):
    while True:
        assert command.poll() is None, command.communicate()
        with suppress(psutil.Error):
            if condition(psutil.Process(command.pid)):
                return
        time.sleep(0.002)


def has_loaded(library):
    return lambda process: any(library in each.path for each in process.memory_maps())


def is_compiling(process):
    return any(re.match("cc1|clang|zig", each.name()) for each in process.children(recursive=True))


def interrupt(command, folder, number=signal.SIGINT, times=1):
    """Checks that it says so and leaves nothing behind."""
    family = psutil.Process(command.pid).children(recursive=True)
    for _ in range(times):
        os.killpg(command.pid, number)
        time.sleep(0.01)
    out, said = command.communicate(timeout=120)
    assert (command.returncode, json.loads(out)["error"]) == (128 + number, "Interrupted."), said
    assert said.endswith("Interrupted.\n")
    assert "Traceback" not in said
    assert [each for each in psutil.wait_procs(family, timeout=1)[1] if each.status() != psutil.STATUS_ZOMBIE] == []
    assert [*folder.rglob("*.partial"), *(folder / "temporary").iterdir()] == []


@pytest.mark.parametrize(
    ("moment", "number", "times"),
    [
        pytest.param(has_loaded("pydantic_core"), signal.SIGINT, 1, id="importing"),
        pytest.param(lambda process: process.children(), signal.SIGHUP, 1, id="starting workers"),
        pytest.param(is_compiling, signal.SIGINT, 20, id="compiling, key held"),
    ],
)
def test_a_signal_ends_a_build_and_leaves_the_project_as_it_was(start, tmp_path, made, moment, number, times):
    wait_until(command := start("build p.wbproj --target c --json"), moment)
    interrupt(command, tmp_path, number, times)
    assert json.loads((tmp_path / "p.wbproj").read_bytes())["recipe"] == json.loads(made)["recipe"]


@pytest.mark.sweep(1)
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("line", ["demo", "best p.wbproj"])
def test_a_signal_at_a_seeded_moment_leaves_nothing_behind(start, tmp_path, line, seed):
    chance = random.Random(seed)
    wait_until(command := start(f"{line} --json"), has_loaded("pydantic_core"))
    time.sleep(chance.uniform(0, 4))
    interrupt(command, tmp_path, chance.choice([signal.SIGINT, signal.SIGTERM]))
    assert workbench("inspect", tmp_path / "p.wbproj", "--json")["layers"]


def test_nothing_slow_is_imported_before_ctrl_c_is_provided_for():
    code = "import sys; was = set(sys.modules); import workbench.cli.main; print(*set(sys.modules) - was)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    ours = {
        "workbench",
        "workbench.base",
        "workbench.base.version",
        "workbench.cli",
        "workbench.cli.main",
        "workbench.cli.interrupts",
    }
    assert {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names} == ours


def test_a_reader_that_has_left_does_not_stop_the_work(start, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = start("rename p.wbproj image picture --verbose", stdout=writing, stderr=writing)
    os.close(writing)
    assert command.wait() == 0
    assert "picture" in (tmp_path / "p.wbproj").read_text()


def test_output_that_a_full_disk_loses_is_an_error(start):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = start("--help", stdout=full)
    assert command.communicate()[1] == "Error: Cannot write to standard output: No space left on device.\n"
    assert command.returncode == 1


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(start, tmp_path):
    ours, theirs = os.openpty()
    command, shown = start("calibrate p.wbproj --json", stderr=theirs), b""
    os.close(theirs)
    with suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert json.loads(command.communicate()[0])["method"] == "mse"
    assert "━" in shown.decode()
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # The cursor is shown again.
    lines = workbench("new", "sample:digits", "-o", tmp_path / "other.wbproj").stderr
    assert re.fullmatch(r"([\w ]+\.\.\..*\n)*", lines)
    assert "\x1b" not in lines


def test_json_has_no_words_for_what_is_not_finite(capsys):
    Terminal(as_json=True).result({"errors": [float("inf"), float("nan"), 1.5], "name": "NaN"})
    assert json.loads(capsys.readouterr().out) == {"errors": [None, None, 1.5], "name": "NaN"}
