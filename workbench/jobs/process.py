"""The parent's side of one worker process."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, cast

import psutil

from workbench.base.errors import WorkbenchError
from workbench.base.files import is_running, partial_path, remove, sweep
from workbench.base.limits import LONG_TASK_S
from workbench.jobs.forking import FORK_SERVERS
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Request, Result
from workbench.jobs.watchdog import Watchdog
from workbench.jobs.windows import console_python

# How long work that listens for a cancel has to end by itself.
_GRACE_S = 3
_NICER_BY = 10
# Names the folder for the temporary files of a worker and its compilers. The parent deletes it, however they end.
SCRATCH_VARIABLE = "WORKBENCH_WORKER_SCRATCH"


def kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


class WorkerProcess:
    """Started with `python -m`, since `multiprocessing` would run the user's script again."""

    def __init__(self, variables: Mapping[str, str | None] | None = None, imports: Sequence[str] = ()) -> None:
        """`variables` are added to its environment, or where None taken out of it.

        With `imports`, it is forked from a fork server that has made them, if the system allows.
        """
        environment = {name: value for name, value in {**os.environ, **(variables or {})}.items() if value is not None}
        self._scratch: Path | None = None
        with suppress(OSError):  # There may be no temporary folder with room in it, and some work needs none.
            self._scratch = partial_path(Path(tempfile.gettempdir()) / "workbench")
            environment[SCRATCH_VARIABLE] = str(self._scratch)
            sweep(self._scratch.parent)
        self._process = FORK_SERVERS.fork(imports, environment) or subprocess.Popen(
            # -P keeps the current folder, with whatever modules it holds, off the worker's path.
            [console_python(), "-P", "-u", "-m", "workbench.jobs.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            # Ctrl-C goes to the parent, which cancels in good order. In a session of its own, Linux would share the
            # processor between the two evenly, whatever their priorities.
            process_group=0 if psutil.POSIX else None,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._was_killed = self._listens = False
        self._reporter = Reporter()
        self._last_printed: deque[str] = deque(maxlen=1)
        self._printing = threading.Thread(target=self._forward_prints, name="worker output", daemon=True)
        self._printing.start()

    @property
    def is_alive(self) -> bool:
        return not self._was_killed and self._process.poll() is None

    @property
    def can_serve(self) -> bool:
        """A fork that has just died seems alive until the fork server reports it, so this asks the system too."""
        return self.is_alive and is_running(self._process.pid)

    def lower_priority(self) -> None:
        """Lower its priority, and that of all it will start, so that the window gets a core at once."""
        with suppress(psutil.Error):
            worker = psutil.Process(self._process.pid)
            if sys.platform == "win32":
                worker.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
            else:
                worker.nice(worker.nice() + _NICER_BY)

    def run(self, request: Request[Result], reporter: Reporter, patience_s: float = LONG_TASK_S) -> Result:
        """The worker is ended if it takes too much memory, or reports nothing for `patience_s`."""
        watchdog = Watchdog(self._process.pid, self.kill, patience_s)
        try:
            with watchdog:
                return self._exchange(request, reporter, watchdog)
        except WorkbenchError as error:
            if watchdog.verdict is None:
                raise
            raise watchdog.verdict from error

    def _exchange(self, request: Request[Result], reporter: Reporter, watchdog: Watchdog) -> Result:
        requests, replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        self._reporter, timing = reporter, ExitStack()
        try:
            # Pickled twice, so that the worker's listening thread imports nothing.
            pickle.dump(pickle.dumps(request), requests)
            requests.flush()
            while True:
                match pickle.load(replies):
                    case "progress", message, done, total:
                        reporter.progress(message, done, total)
                    case "log", line:
                        reporter.log(line)
                    case "publish", value:
                        reporter.publish(value)
                    case "send back", path:
                        reporter.send_back(path)
                    case "listens", listens:  # Whether the work now ends by itself when it is asked to.
                        self._listens = listens
                    case "timing", True:
                        timing.enter_context(reporter.timing())
                        pickle.dump(True, requests)
                        requests.flush()
                    case "timing", False:
                        timing.close()
                    case "result", value:
                        return cast(Result, value)
                    case "error", failure:
                        raise failure
                watchdog.note_progress()
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise self._crash() from error
        finally:
            timing.close()
            self._reporter = Reporter()

    def stop(self) -> None:
        """As `kill`, but work that listens for a cancel is asked first. Safe from any thread."""
        if not self._listens:
            return self.kill()
        with suppress(OSError, ValueError):
            pickle.dump(None, requests := cast(IO[bytes], self._process.stdin))
            requests.flush()
        deadline = threading.Timer(_GRACE_S, self.kill)
        deadline.daemon = True
        return deadline.start()

    def kill(self) -> None:
        """End the worker and all that it started. Safe from any thread."""
        if self.is_alive:
            self._was_killed = True
            kill_descendants(self._process.pid)
            self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                cast(IO[bytes], pipe).close()
        if self._scratch is not None:
            remove(self._scratch)

    def _crash(self) -> WorkbenchError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self.kill()
        status = self._process.wait()
        if sys.platform != "win32":
            with suppress(OSError):  # What it started has lost its parent, but is still in its group.
                os.killpg(self._process.pid, signal.SIGKILL)
        self._printing.join(1)
        how = f"by a signal ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
        said = f" Its last output was: {self._last_printed[0]}" if self._last_printed else ""
        return WorkbenchError(
            f"The worker process was ended {how}.{said}",
            "The project is unchanged. Try again; if memory ran out, use a smaller batch.",
        )

    def _forward_prints(self) -> None:
        with cast(IO[bytes], self._process.stderr) as pipe:
            for line in pipe:
                if text := line.decode(errors="replace").rstrip():
                    self._last_printed.append(text)
                    self._reporter.log(text)
