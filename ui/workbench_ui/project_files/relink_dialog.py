"""The project's files, and finding those that have moved."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from workbench import Job, WorkbenchError
from workbench.base.formatting import count
from workbench.viewmodel import Link
from workbench_ui import dialogs, theme
from workbench_ui.document import Document
from workbench_ui.widgets.controls import button, enable, label, restyle
from workbench_ui.widgets.layout import Dialog, card, column, row
from workbench_ui.widgets.messages import Banner
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (Column("File"), Column("State"), Column("Place", stretches=True))
_TONES = {"in place": "muted", "changed": "warning", "missing": "bad"}
_ADVICE = (
    "Choose one of the missing files, or a folder to search, and those that moved with it are found too. Files are "
    "recognised by their content, so the engines stay current. For new content, use Change source or the Data page."
)


class RelinkDialog(Dialog):
    """It looks near the project as it opens. What is found is relinked at once, and can be undone."""

    def __init__(self, document: Document, on_relinked: Callable[[Sequence[Link]], None], parent: QWidget) -> None:
        super().__init__("Relink files", parent)
        self.setMinimumWidth(760)
        self._document, self._on_relinked = document, on_relinked
        self._job: Job[Any] | None = None
        self._links: Sequence[Link] = ()
        self._relinked: set[str] = set()
        self.table, self.banner = Table("The project’s files", _COLUMNS, most_rows_shown=8), Banner()
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._files = card(self.table, pad=5)
        self.status = label(tone="muted")
        self._file = button("Choose a file…", self._ask_file)
        self._folder, self._close = button("Search a folder…", self._ask_folder), button("Close", self.reject)
        heading = label("Relink files", "title"), label(_ADVICE, tone="muted", wrap=True)
        buttons = row(self.status, None, self._close, self._file, self._folder)
        self._layout = column(*heading, self._files, self.banner, None, buttons, pad=theme.PAD)
        self.setLayout(self._layout)
        self.finished.connect(self._stop)
        self._look(None)

    def _ask_file(self) -> None:
        if place := QFileDialog.getOpenFileName(self, "Choose one of the files", str(self._document.folder))[0]:
            self._look(place)

    def _ask_folder(self) -> None:
        if place := dialogs.ask_folder(self, "Choose a folder to search", self._document.folder):
            self._look(place)

    def _look(self, place: str | None) -> None:
        def done(links: Sequence[Link]) -> None:
            self._on_relinked(links)
            if self._job is job:
                self._links = links
                self._relinked |= {link.found for link in links if link.found}
                if place and not any(link.found for link in links):
                    self.banner.show_warning(f"Nothing at {place} has the content that the project was made with.")

        def failed(error: WorkbenchError) -> None:
            if self._job is job:
                self.banner.show_error(error)

        def ended() -> None:
            if self._job is job:
                self._job = None
                self._refresh()

        self.banner.hide()
        job = self._job = self._document.jobs.watch(self._document.workspace.relink(place), done, failed, on_end=ended)
        self._refresh()

    def _stop(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            job.cancel()

    def _refresh(self) -> None:
        self.table.show_rows([self._row(link) for link in self._links])
        self._files.setVisible(bool(self._links))
        missing = len({link.location for link in self._links if link.state == "missing"})
        is_wanted = any(link.state in ("missing", "changed") for link in self._links)
        if self._job is not None:
            self.status.setText("Looking…")
        elif missing:
            self.status.setText(f"{count(missing, 'file')} still missing")
        else:
            self.status.setText("Nothing is missing." if self._links else "This project uses no files of yours.")
        for each in (self._file, self._folder):
            enable(each, "Looking…" if self._job else None if is_wanted else "Every file is in its place.")
        if self._job is None:
            main, other = (self._folder, self._close) if missing else (self._close, self._folder)
            restyle(main, look="main")
            restyle(other, look="")
            main.setDefault(True)
            main.setFocus()
        self._layout.activate()
        self.resize(self.width(), self._layout.totalHeightForWidth(self.width()))

    def _row(self, link: Link) -> Row:
        place = link.found or link.location
        is_relinked = link.state == "moved" or (link.state == "in place" and place in self._relinked)
        state = Cell("Relinked", "good") if is_relinked else Cell(link.state.capitalize(), _TONES[link.state])
        return Row(f"{link.role} {link.location}", [link.role.capitalize(), state, place])
