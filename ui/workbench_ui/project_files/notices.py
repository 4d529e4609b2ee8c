"""The notices in the top bar, for what concerns the project as a whole, and the actions behind them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QStackedLayout, QWidget

from workbench import WorkbenchError, Workspace
from workbench.base.files import state_warning
from workbench.base.formatting import count, scaled
from workbench.viewmodel import Conflict, Link, UnsavedWork
from workbench_ui.document import Document
from workbench_ui.project_files.open_save import ProjectFiles
from workbench_ui.project_files.recovery_dialog import RecoveryDialog, time_of
from workbench_ui.project_files.relink_dialog import RelinkDialog
from workbench_ui.widgets.notice import LINE_HEIGHT, Notice

# Polled, since a watch on a file ends when a save replaces it, and a network disk reports nothing.
_LOOK_EVERY_MS = 1000


class Notices(QWidget):
    def __init__(self, document: Document, files: ProjectFiles) -> None:
        super().__init__()
        self._document, self._files = document, files
        self.state, self.unsaved, self.disk, self.links = self._notices = [Notice() for _ in range(4)]
        self._offered: set[str] = set()
        self._is_reloading = False
        layers = QStackedLayout(self)
        layers.setStackingMode(QStackedLayout.StackingMode.StackAll)
        for notice in self._notices:
            layers.addWidget(notice)
        for notice in self._notices:
            notice.hide()
            notice.installEventFilter(self)
        self.hide()
        self.setFixedHeight(LINE_HEIGHT)
        self._timer = QTimer(self, interval=_LOOK_EVERY_MS)
        self._timer.timeout.connect(self._look_at_disk)
        self._timer.start()
        document.replaced.connect(self._start_over)
        files.settled.connect(self.disk.hide)
        self._list_unsaved(self._offer_unsaved)
        job = document.jobs.start("Try the state folder", state_warning)
        document.jobs.watch(job, lambda text: self.state.show_warning(text) if text else None, routine=True)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """The newest lies on top, and dismissing it uncovers the one before."""
        if event.type() == QEvent.Type.ShowToParent and isinstance(watched, Notice):
            watched.raise_()
        if event.type() in (QEvent.Type.ShowToParent, QEvent.Type.HideToParent):
            self.setVisible(not all(notice.isHidden() for notice in self._notices))
        return False

    def show_recovery(self) -> None:
        def choose(works: Sequence[UnsavedWork]) -> None:
            self.unsaved.hide()
            if works:
                works = sorted(works, key=lambda work: not work.path or work.path != self._document.workspace.path)
                RecoveryDialog(works, self._document.jobs, self._recover, self).open()
            else:
                self.unsaved.show_success("There is no unsaved work to recover.")

        self._list_unsaved(choose)

    def show_relink(self) -> None:
        self.links.hide()
        RelinkDialog(self._document, self._follow_relink, self).open()

    def clean_cache(self) -> None:
        def done(size: int) -> None:
            self.disk.show_success(
                f"Freed {scaled(size, 'B')}." if size else "The cache holds nothing that the project does not use."
            )

        self._document.jobs.watch(self._document.workspace.clean(), done, self.disk.show_error)

    def _start_over(self) -> None:
        self.disk.hide()
        self.links.hide()
        self._is_reloading = False
        self._list_unsaved(self._offer_unsaved)
        if self._document.workspace.path is not None or self._document.workspace.undo_name:
            self._document.jobs.watch(self._document.workspace.relink(preview=True), self._offer_links, routine=True)

    def _list_unsaved(self, take: Callable[[Sequence[UnsavedWork]], None]) -> None:
        jobs = self._document.jobs
        jobs.watch(jobs.start("Look for unsaved work", Workspace.unsaved), take, routine=True)

    def _offer_unsaved(self, works: Sequence[UnsavedWork]) -> None:
        """Each is offered once, and again when its own project is opened."""
        path = self._document.workspace.path
        own = [work for work in works if path is not None and work.path == path]
        is_news = own or any(work.id not in self._offered for work in works)
        self._offered |= {work.id for work in works}
        if not works:
            self.unsaved.hide()
        elif is_news or not self.unsaved.isHidden():
            first = (own or works)[0]
            more = f", and on {count(len(works) - 1, 'other project')}" if len(works) > 1 else ""
            self.unsaved.show_warning(f"There is unsaved work on {first.title} from {time_of(first)}{more}.")
            self.unsaved.offer("Recover…", self.show_recovery)

    def _recover(self, work: UnsavedWork) -> None:
        if self._files.may_leave():
            job = self._document.jobs.start("Recover unsaved work", lambda: Workspace.recover(work))
            self._document.jobs.watch(job, self._document.take, self.unsaved.show_error)

    def _look_at_disk(self) -> None:
        workspace = self._document.workspace
        if self._is_reloading or self._files.is_saving or not self.window().isVisible():
            return
        if workspace.has_changed_on_disk:
            self._is_reloading = True
            self._document.jobs.watch(
                workspace.reload(), self._note_reloaded, self._note_refused, on_end=self._end_reload, routine=True
            )

    def _end_reload(self) -> None:
        self._is_reloading = False

    def _note_reloaded(self, has_changed: bool) -> None:
        if has_changed:
            self.disk.show_success(f"Another program has saved {self._document.title}. Its changes are now here too.")
            if self._document.failure is not None:  # It may have relinked the network.
                self.links.hide()
                self._document.reload()

    def _note_refused(self, error: WorkbenchError) -> None:
        if isinstance(error, Conflict):
            self.disk.show_warning(error.problem)
            self.disk.offer("Resolve…", lambda: self._files.resolve(error))
        else:
            self.disk.show_error(WorkbenchError(error.problem, "What is open here can be saved under another name."))

    def _offer_links(self, links: Sequence[Link]) -> None:
        moved, missing = ([link for link in links if link.state == state] for state in ("moved", "missing"))
        # Reading the network has already said so of its own files.
        changed = [link for link in links if link.state == "changed" and link.role.endswith("data")]
        if missing:
            self.links.show_warning(f"The project’s {_roles(missing)} cannot be found.")
            self.links.offer("Relink files…", self.show_relink)
        elif moved:
            folders = {str(Path(link.found or "").parent) for link in moved}
            where = f"in {min(folders)}" if len(folders) == 1 else "nearby"
            self.links.show_warning(f"The project’s {_roles(moved)} moved. The same content is {where}.")
            self.links.offer("Relink", self._relink)
        elif changed:
            self.links.show_warning(
                f"The project’s {_roles(changed)} changed on disk. The next build or measurement uses it as it is now."
            )
            self.links.offer("Look for the original…", self.show_relink)

    def _relink(self) -> None:
        self.links.hide()
        self._document.jobs.watch(self._document.workspace.relink(), self._follow_relink, self.links.show_error)

    def _follow_relink(self, links: Sequence[Link]) -> None:
        if any(link.found for link in links):
            self._document.reload()


def _roles(links: Sequence[Link]) -> str:
    *others, last = dict.fromkeys(link.role for link in links)
    return f"{', '.join(others)} and {last}" if others else last
