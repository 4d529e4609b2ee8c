"""Taking turns on the devices of a cluster's machine, whichever worker and whichever user a job comes from."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from filelock import FileLock, ReadWriteLock, Timeout

from workbench.base.records import key_of
from workbench.jobs.cluster.store import folder
from workbench.jobs.devices import CPU, kind_of, physical_gpu

_POLL_S = 0.1


@contextmanager
def claimed(devices: Iterable[str], is_timing: bool, while_waiting: Callable[[str], None]) -> Iterator[None]:
    """A job has its GPUs to itself, since builds time kernels too. It shares the CPU, unless it times that.

    The locks are the operating system's, so a process that is killed gives them up.
    """
    wanted = {f"GPU {physical_gpu(device)}" if kind_of(device).is_gpu else CPU for device in devices}
    with ExitStack() as held:
        # Everyone takes them in one order. The CPU comes last, so that it is not held by a job that only waits.
        for name in (*sorted(wanted - {CPU}), CPU):
            path = folder("locks") / key_of(socket.gethostname(), name)
            gate, lock = FileLock(path.with_suffix(".gate")), ReadWriteLock(path, is_singleton=False)
            is_shared = name == CPU and not (is_timing and CPU in wanted)
            wait = partial(while_waiting, "the CPU" if name == CPU else name)
            held.callback(lock.close)
            # Whoever waits holds the gate, so that a run of short jobs cannot keep a timing job out for ever.
            _persist(gate.acquire, wait)
            try:
                _persist(lock.acquire_read if is_shared else lock.acquire_write, wait)
            finally:
                gate.release()
        yield


def _persist(acquire: Callable[[float], object], while_waiting: Callable[[], None]) -> None:
    while True:
        try:
            acquire(_POLL_S)
        except Timeout:
            while_waiting()
        else:
            return
