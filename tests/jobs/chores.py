"""Requests that misbehave in each way that real work can."""

import ctypes
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from workbench import InputError
from workbench.base.records import Record
from workbench.jobs.request import Request


@dataclass(frozen=True)
class Chore(Request):
    handler = "tests.jobs.chores:do"
    kind: str


def do(request, reporter):
    if request.kind == "crash":
        ctypes.string_at(0)
    if request.kind == "refuse":
        raise InputError("That will not do.", "Do something else.")
    if request.kind == "bug":
        return 1 / 0
    if request.kind == "chatter":
        os.write(1, b"printed by a library\n")
        reporter.log("logged")
        reporter.progress("Counting", 2, 2)
        time.sleep(0.2)
    if request.kind == "environment":
        return dict(os.environ)
    if request.kind == "priority":
        return os.nice(0), os.getsid(0)
    if request.kind == "folder":
        return Path.cwd()
    if request.kind == "hang":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        reporter.progress(f"pids {os.getpid()} {child.pid}")
        time.sleep(600)
    if request.kind == "hold the interpreter":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        reporter.progress(f"pids {os.getpid()} {child.pid}")
        ctypes.PyDLL(None).sleep(600)  # As some libraries do, it lets no other thread run.
    if request.kind == "litter":
        tempfile.mkdtemp()
        subprocess.run([sys.executable, "-c", "import tempfile; tempfile.mkstemp()"], check=True)
        reporter.progress("Littered")
        time.sleep(600)
    return os.getpid()


@dataclass(frozen=True)
class Listen(Request):
    handler = "tests.jobs.chores:listen"
    obeys: bool


def listen(request, reporter):
    stop = threading.Event()
    reporter.on_cancel(stop.set)
    reporter.progress("Listening")
    stop.wait()
    reporter.log("Asked to stop")
    time.sleep(0 if request.obeys else 600)


class Letter(Record):
    location: str


@dataclass(frozen=True)
class Copy(Request):
    """Reads a record's file and a folder, and writes into the folder."""

    handler = "tests.jobs.chores:copy"
    letters: dict
    folder: Path


def copy(request, reporter):
    for name, letter in request.letters.items():
        if not Path(letter.location).exists():
            raise InputError(f"There is no {letter.location}.")
        (request.folder / name).parent.mkdir(exist_ok=True)
        (request.folder / name).write_bytes(Path(letter.location).read_bytes()[::-1])
    return str(request.folder), sorted(path for path in request.folder.rglob("*") if path.is_file())


@dataclass(frozen=True)
class Hold(Request):
    """Says that it has begun, and goes on until a file appears. Its name is text, so that it does not travel."""

    handler = "tests.jobs.chores:hold"
    until: str


def hold(request, reporter):
    reporter.progress("Holding")
    while not Path(request.until).exists():
        time.sleep(0.02)
