"""The link to a Dask scheduler, and the machines behind it."""

import importlib
import logging
import sys
import threading
import uuid
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from workbench.errors import InputError, WorkbenchError

_CONNECT_S = 10


class MachineLost(WorkbenchError):
    """A worker has left the cluster, and the job that it ran is gone with it."""

    def __init__(self, machine: str) -> None:
        super().__init__(
            f"The machine '{machine}' left the cluster during the job.",
            "The project is unchanged. Start its worker again, or choose another device.",
        )


@dataclass(frozen=True)
class Machine:
    """One Dask worker. Its name outlasts a restart, which its address does not."""

    name: str
    address: str


class Connection:
    def __init__(self, address: str) -> None:
        """TLS, for an address that starts with tls://, is set up by Dask's own configuration."""
        self.address = address
        distributed = _import_dask()
        try:
            with warnings.catch_warnings():
                # Only the workbench's own version has to match, and each machine is asked for that.
                warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
                # Through the scheduler, since a laptop can often reach no other machine of a cluster.
                self.client: Any = distributed.Client(
                    address, timeout=_CONNECT_S, set_as_default=False, direct_to_workers=False
                )
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Cannot use '{address}' as the address of a cluster: {str(error).rstrip('.')}.",
                "Give the scheduler's, such as tcp://HOST:8786. For tls://, set Dask's distributed.comm.tls options.",
            ) from error
        except Exception as error:
            cause = str(error.__cause__ or error).rpartition(">: ")[2].rstrip(".") or "it timed out"
            raise WorkbenchError(
                f"No Dask scheduler answers at {address}: {cause}.",
                "Check the address, that `dask scheduler` runs there, and for tls:// the certificates.",
            ) from error
        self.topic = f"workbench-{uuid.uuid4().hex}"
        # Who waits for the events of each errand, by its token.
        self.listeners: dict[str, Callable[[list[Any]], None]] = {}
        # Files go to a machine for one job at a time, so that two jobs do not both send the same one.
        self.sending: defaultdict[Machine, threading.Lock] = defaultdict(threading.Lock)
        self.checked: set[Machine] = set()
        self.client.subscribe_topic(self.topic, self._hear)

    @property
    def is_open(self) -> bool:
        return bool(self.client.status == "running")

    def machines(self) -> list[Machine]:
        """A worker that was given no name goes by its host, or by its address if the host has several."""
        try:
            workers = self.client.scheduler_info(n_workers=-1)["workers"] if self.is_open else None
        except (OSError, KeyError):
            workers = None
        if workers is None:
            raise self.lost()
        names = {a: info["host"] if str(info["name"]) == a else str(info["name"]) for a, info in workers.items()}
        uses = Counter(names.values())
        machines = (Machine(name if uses[name] == 1 else a.partition("://")[2], a) for a, name in names.items())
        return sorted(machines, key=lambda machine: machine.name)

    def lost(self) -> WorkbenchError:
        return WorkbenchError(
            f"The connection to the scheduler at {self.address} was lost.",
            "The project is unchanged. Start the scheduler again, and repeat the job.",
        )

    def close(self) -> None:
        with suppress(Exception):  # A scheduler that is gone cannot be taken leave of.
            self.client.close(timeout=2)

    def _hear(self, event: tuple[float, list[Any]]) -> None:
        token, *news = event[1]
        if listener := self.listeners.get(token):
            listener(news)


def _import_dask() -> Any:
    is_ours = "distributed" not in sys.modules
    try:
        distributed = importlib.import_module("distributed")
    except ImportError as error:
        raise WorkbenchError(
            "A cluster needs Dask, which is not installed.", f"Run: {sys.executable} -m pip install distributed"
        ) from error
    if is_ours:  # Its faults reach the user as errors of the job. A script that uses Dask itself keeps its log.
        logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
        for name in [name for name in logging.root.manager.loggerDict if name.startswith("distributed.")]:
            logging.getLogger(name).setLevel(logging.NOTSET)
    return distributed
