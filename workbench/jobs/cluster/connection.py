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
from dataclasses import dataclass, replace
from typing import Any

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.version import __version__
from workbench.jobs.devices import LOCAL
from workbench_resources.label import digest_of

_CONNECT_S = 10
_METADATA_KEY = f"workbench-{__version__}"


class MachineLost(WorkbenchError):
    """A worker has left the cluster, and the job that it ran is gone with it."""

    def __init__(self, machine: str) -> None:
        super().__init__(
            f"The machine '{machine}' left the cluster during the job.",
            "The project is unchanged. Start its worker again, or choose another device.",
        )


@dataclass(frozen=True)
class Worker:
    """One Dask worker. Its name, which is that of its machine, outlasts a restart. Its id and its metadata do not."""

    name: str
    address: str
    id: str
    alias: str = ""  # Its name, or else its host, with the port if the host has several workers.
    metadata: str = ""

    def answers_to(self, machine: str) -> bool:
        return machine in (self.name, self.alias)


class Connection:
    def __init__(self, address: str) -> None:
        """TLS, for an address that starts with tls://, is set up by Dask's own configuration."""
        self.address = address
        distributed = _import_dask()
        try:
            self.client = _client_of(distributed, address)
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
        # Who waits for the events of each call, by its token.
        self.listeners: dict[str, Callable[[list[Any]], None]] = {}
        # Files go to a machine for one job at a time, so that two jobs do not both send the same one.
        self.sending: defaultdict[Worker, threading.Lock] = defaultdict(threading.Lock)
        self.checked: set[Worker] = set()
        self.client.subscribe_topic(self.topic, self._on_event)

    @property
    def is_open(self) -> bool:
        return bool(self.client.status == "running")

    def workers(self) -> list[Worker]:
        """Projects record a worker's name, so one that was given none goes by a digest of its address."""
        listed = self._ask(lambda: self.client.scheduler_info(n_workers=-1)["workers"])
        names = {at: info["host"] if str(info["name"]) == at else str(info["name"]) for at, info in listed.items()}
        uses, workers = Counter([LOCAL, *names.values()]), []
        for at, name in names.items():
            alias = name if uses[name] == 1 else at.partition("://")[2]
            is_named = alias == str(listed[at]["name"])
            workers.append(Worker(alias if is_named else f"worker-{digest_of(alias)}", at, listed[at]["id"], alias))
        return sorted(workers, key=lambda worker: worker.name)

    def workers_with_metadata(self) -> list[Worker]:
        stored = self._ask(lambda: self.client.get_metadata([_METADATA_KEY], {}))
        return [replace(worker, metadata=stored.get(worker.id, "")) for worker in self.workers()]

    def set_metadata(self, worker: Worker, metadata: str) -> None:
        self._ask(lambda: self.client.set_metadata([_METADATA_KEY, worker.id], metadata))

    def _ask(self, question: Callable[[], Any]) -> Any:
        with suppress(OSError, KeyError):
            if self.is_open:
                return question()
        raise WorkbenchError(
            f"The connection to the scheduler at {self.address} was lost.",
            "The project is unchanged. Start the scheduler again, and repeat the job.",
        )

    def close(self) -> None:
        with suppress(Exception):  # A scheduler that is gone cannot be taken leave of.
            self.client.close(timeout=2)

    def _on_event(self, event: tuple[float, list[Any]]) -> None:
        token, *content = event[1]
        if listener := self.listeners.get(token):
            listener(content)


def _client_of(distributed: Any, address: str) -> Any:
    # Made in two steps, so that one that fails can be closed here. Left to the garbage collector it would be closed
    # on whichever thread collects it, and on the next client's own thread that stalls both.
    client = distributed.Client.__new__(distributed.Client)
    try:
        with warnings.catch_warnings():
            # Only the workbench's own version has to match, and each machine is asked for that.
            warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
            # Through the scheduler, since a laptop can often reach no other machine of a cluster.
            client.__init__(address, timeout=_CONNECT_S, set_as_default=False, direct_to_workers=False)
    except Exception:
        with suppress(Exception):
            client.close(timeout=2)
        client.status = "closed"
        raise
    return client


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
