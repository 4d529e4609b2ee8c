"""The thumbnails that a list of samples shows, fetched as they are wanted."""

from collections.abc import Iterable

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.viewmodel import Thumbnail
from workbench.viewmodel.comparing import Comparison
from workbench_ui.document import Document

_MOST_HELD = 1000


class Pictures(QObject):
    changed = Signal()
    failed = Signal(object)  # A WorkbenchError.

    def __init__(self, document: Document, parent: QObject) -> None:
        super().__init__(parent)
        self._document = document
        self._comparison: Comparison | None = None
        self._source: object = None
        self._held: dict[int, Thumbnail] = {}
        self._asked: set[int] = set()
        self._wanted: list[int] = []
        self.pending = QTimer(self, singleShot=True, interval=0)
        self.pending.timeout.connect(self.fetch)

    def use(self, source: object, comparison: Comparison | None = None) -> None:
        """Forget them all if `source` has changed. Without a comparison they are the project's samples."""
        if source != self._source:
            self._source, self._comparison = source, comparison
            self._held, self._asked, self._wanted = {}, set(), []

    def get(self, index: int) -> Thumbnail | None:
        """None while it is on its way."""
        self.want([index])
        return self._held.get(index)

    def want(self, indices: Iterable[int]) -> None:
        if new := [index for index in dict.fromkeys(indices) if index not in self._asked]:
            self._asked.update(new)
            self._wanted += new
            self.pending.start()

    def fetch(self) -> None:
        """Ask now for those that are wanted. A timing keeps the workers idle, so call this before one starts."""
        if not self._wanted:
            return
        held, wanted, self._wanted = self._held, self._wanted, []

        def take(found: dict[int, Thumbnail]) -> None:
            if held is self._held:
                held.update(found)
                for index in list(held)[:-_MOST_HELD]:
                    del held[index]
                    self._asked.discard(index)
                self.changed.emit()

        job = self._document.workspace.thumbnails(wanted, self._comparison)
        self._document.jobs.watch(job, take, self.failed.emit, routine=True, owner=self)
