"""The samples of a dataset of any size, fetched a page at a time as they come into view."""

from collections import OrderedDict
from typing import Any

from PySide6.QtCore import QObject, Signal

from workbench import Job, WorkbenchError
from workbench.viewmodel import Purpose
from workbench.viewmodel.data import ListedSample, SampleList
from workbench_ui.document import Document

# Pictures are slow to decode, so a page of them is short.
_PICTURES, _ROWS, _MOST_PAGES = 12, 100, 30


class SamplePages(QObject):
    """One page is on its way at a time. What was scrolled past meanwhile is never asked for."""

    restarted = Signal()
    arrived = Signal()
    failed = Signal(object)

    def __init__(self, document: Document, parent: QObject) -> None:
        super().__init__(parent)
        self._document = document
        self.purpose: Purpose = "calibration"
        # The first page that came, which has the total and the headings.
        self.first: SampleList | None = None
        self._of_class: str | int | None = None
        self._size, self._is_stopped = _ROWS, True
        self._pages: OrderedDict[int, SampleList] = OrderedDict()
        self._job: Job[Any] | None = None

    @property
    def total(self) -> int:
        return self.first.total if self.first else 0

    def open(self, purpose: Purpose, of_class: str | int | None, *, are_pictures: bool) -> None:
        self.close()
        self.purpose, self._of_class, self._size = purpose, of_class, _PICTURES if are_pictures else _ROWS
        self._is_stopped = False
        self._fetch(0)

    def close(self) -> None:
        self.first, self._job, self._is_stopped = None, None, True
        self._pages.clear()
        self.restarted.emit()

    def at(self, position: int) -> ListedSample | None:
        """None until its page has arrived."""
        number, place = divmod(position, self._size)
        if (page := self._pages.get(number)) is None:
            if position < self.total:
                self._fetch(number)
            return None
        self._pages.move_to_end(number)
        return page.samples[place] if place < len(page.samples) else None

    def _fetch(self, number: int) -> None:
        if self._job is not None or self._is_stopped:
            return
        job = self._job = self._document.workspace.list_samples(
            self.purpose, start=number * self._size, count=self._size, of_class=self._of_class
        )

        def take(page: SampleList) -> None:
            if job is self._job:
                self._pages[number] = page
                if len(self._pages) > _MOST_PAGES:
                    self._pages.popitem(last=False)
                if self.first is None:
                    self.first = page
                    self.restarted.emit()

        def fail(error: WorkbenchError) -> None:
            if job is self._job:
                self._is_stopped = True
                self.failed.emit(error)

        def end() -> None:
            if job is self._job:
                self._job = None
                self.arrived.emit()

        self._document.jobs.watch(job, take, fail, on_end=end, routine=True, owner=self, logged=False)
