"""The main window, which puts the parts together."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QSize, Qt, QTimer, QUrl
from PySide6.QtGui import QAction, QCloseEvent, QDesktopServices, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QApplication, QDialog, QMainWindow, QStackedWidget

from workbench import InputError, WorkbenchError
from workbench.network.builtin import is_builtin
from workbench_ui import desktop, drops, theme
from workbench_ui.actions import ACTIONS
from workbench_ui.document import Document
from workbench_ui.files import Files
from workbench_ui.frame.devices import DevicesDialog
from workbench_ui.frame.help import HelpDialog
from workbench_ui.frame.jobs_bar import JobsBar
from workbench_ui.frame.rail import Rail
from workbench_ui.frame.recent_menu import RecentMenu
from workbench_ui.frame.top_bar import TopBar
from workbench_ui.page_states import STEPS
from workbench_ui.pages.page import Page
from workbench_ui.pages.start import StartPage
from workbench_ui.preferences import Preferences
from workbench_ui.upkeep.notices import Notices
from workbench_ui.widgets.basics import column, frame, row, tooltip
from workbench_ui.wizard.wizard import ExportWizard

if TYPE_CHECKING:
    from workbench_ui.pages.data import DataPage

_USUAL_SIZE, _TITLE_BAR = QSize(1360, 820), 48
_GATHERING_MS = 15


class Window(QMainWindow):
    document: Document
    files: Files
    jobs_bar: JobsBar
    notices: Notices

    def __init__(self) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.setWindowIcon(QIcon(str(theme.ICONS / "app.svg")))
        self.preferences = Preferences()
        theme.apply_theme(self.preferences.theme, self)
        self.document = Document(self)
        self.files = Files(self, self.document, self.preferences, self.show_error, self._show_written)
        self._actions = {name: self._make_action(name) for name in ACTIONS}
        self._pages: dict[str, Page] = {}

        self.recent_menu = RecentMenu(self.preferences, self.files.open, self)
        self.top_bar = TopBar(self.document, self._actions, self.recent_menu)
        self.rail = Rail(self.document)
        self.rail.chosen.connect(self.show_step)
        self.rail.export_chosen.connect(self.show_export)
        self.start_page = StartPage(self.document, self.preferences, self.files)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.start_page)
        self._stack.setMinimumSize(820, 400)  # A full page is squeezed before the window is made to grow.
        self.jobs_bar = JobsBar(self.document)
        self.jobs_bar.show_panel(self.preferences.panel)
        self.notices = Notices(self.document, self.files)
        pages = column(self.notices, self._stack, gap=0)
        pages.setStretch(1, 1)
        layout = column(self.top_bar, row(self.rail, pages, gap=0), self.jobs_bar, gap=0)
        layout.setStretch(1, 1)
        self.setCentralWidget(frame(layout, "page"))
        if not self.restoreGeometry(self.preferences.geometry):
            # The size leaves out the title bar, which would push the jobs bar off a small screen.
            room = self.screen().availableSize()
            self.resize(room.boundedTo(_USUAL_SIZE))
            if room.height() < _USUAL_SIZE.height() + _TITLE_BAR:
                self.resize(self.size().boundedTo(room - QSize(_TITLE_BAR, _TITLE_BAR)))
                self.setWindowState(Qt.WindowState.WindowMaximized)

        self.document.replaced.connect(self._start_over)
        # The end of one job brings several changes, which are drawn once.
        self.pending = QTimer(self, singleShot=True, interval=_GATHERING_MS)
        self.pending.timeout.connect(self._refresh)
        self.document.changed.connect(self._note_change)
        self.document.selection_changed.connect(self._refresh)
        self.document.question_chosen.connect(lambda: self.show_step("Data"))
        self.document.jobs.warned.connect(self._show_warning)
        QApplication.styleHints().colorSchemeChanged.connect(self._follow_system_theme)
        self._start_over()
        self.document.look_at_machines()

    @property
    def page(self) -> Page | StartPage:
        page = self._stack.currentWidget()
        assert isinstance(page, Page | StartPage)
        return page

    def show_step(self, name: str) -> None:
        if name not in self._pages:
            self._make_page(name)
        width = max(self.preferences.details_width, theme.DETAILS_WIDTH)
        self._pages[name].splitter.setSizes([self.width() - theme.RAIL_WIDTH - width, width])
        if self.page.isAncestorOf(self.focusWidget()):
            self._stack.setFocus()  # Or the next page's first button would get it, and look chosen.
        self._stack.setCurrentWidget(self._pages[name])
        self.rail.buttons[name].setChecked(True)
        if name == "Data" and (question := self.document.question):
            page = cast("DataPage", self.page)
            if not page.question.is_open:
                page.ask(question)
        self._refresh()

    def prepare(self) -> bool:
        """Make one more page, or part of one, ahead of its first visit. False once there is none left."""
        if not self.document.is_open:
            return False
        if name := next((name for name in STEPS if name not in self._pages), None):
            self._make_page(name)
            return True
        return any(page.prepare() for page in self._pages.values())

    def show_export(self) -> None:
        _open_next(ExportWizard(self.document, self.files.folder, self))

    def show_devices(self) -> None:
        _open_next(DevicesDialog(self.document, self.preferences, self))

    def show_help(self) -> None:
        HelpDialog(self._actions, self).open()

    def add_to_desktop(self) -> None:
        job = self.document.jobs.start("Add to the desktop’s menu", desktop.install)
        done = "Network Workbench is in the desktop’s menu, and opens projects from the file manager."
        self.document.jobs.watch(job, lambda _: self.page.banner.show_success(done), self.show_error)

    def show_error(self, error: WorkbenchError) -> None:
        self.page.banner.show_error(error)

    def set_theme(self, choice: str) -> None:
        self.preferences.theme = choice
        theme.apply_theme(choice, self, self._refresh)

    def closeEvent(self, event: QCloseEvent) -> None:
        event.setAccepted(self.files.may_leave())
        if event.isAccepted():
            self.preferences.geometry = self.saveGeometry()
            self.preferences.panel = self.jobs_bar.panel
            self.hide()  # The workers take a moment to end.
            self.document.shut_down()
            self.preferences.wait_until_written()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if drops.paths_in(event):
            drops.accept(event)

    def dropEvent(self, event: QDropEvent) -> None:
        paths = drops.paths_in(event)
        drops.accept(event)
        # Later, since a question about unsaved work would hold up the program that the file came from.
        QTimer.singleShot(0, self, lambda: self._take_dropped(paths))

    def _make_page(self, name: str) -> None:
        page = self._pages[name] = resolve_name(STEPS[name].page)(self.document)
        page.leads_to.connect(self._go_on)
        page.splitter.splitterMoved.connect(self._note_details_width)
        self._stack.addWidget(page)

    def _make_action(self, name: str) -> QAction:
        entry = ACTIONS[name]
        action = QAction(entry.text, self)
        if isinstance(entry.shortcut, str):
            action.setShortcut(entry.shortcut)
        else:
            action.setShortcuts(entry.shortcut)
        action.triggered.connect(lambda: entry.run(self))
        self.addAction(action)
        return action

    def _go_on(self, step: str) -> None:
        if step in STEPS:
            self.show_step(step)
        elif step == "Report":
            self.files.write_report()
        elif step == "Relink":
            self.notices.show_relink()
        else:
            self.show_export()

    def _take_dropped(self, paths: list[Path]) -> None:
        try:
            path = drops.the_one(paths)
        except WorkbenchError as error:
            self.show_error(error)
            return
        if not drops.is_data(path):
            self.files.open(str(path))
        elif self.document.is_open:
            self.show_step("Data")
            cast("DataPage", self.page).take(path)
        else:
            self.show_error(InputError(f"{path.name} is not a network.", "Open a network first. Then drop its data."))

    def _note_change(self) -> None:
        if not self.pending.isActive():
            self.pending.start()

    def _note_details_width(self) -> None:
        if isinstance(self.page, Page):
            self.preferences.details_width = self.page.details.width()

    def _follow_system_theme(self) -> None:
        self.set_theme(self.preferences.theme)

    def _show_warning(self, text: str) -> None:
        if self.page.banner.isHidden() and QApplication.activeModalWidget() is None:
            self.page.banner.show_warning(text)

    def _show_written(self, path: Path) -> None:
        self.page.banner.show_success(f"Wrote {path.name}.")
        self.page.banner.offer("Open it", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(path)))

    def _start_over(self) -> None:
        """Pages belong to one project."""
        self._stack.setCurrentWidget(self.start_page)
        self.start_page.banner.hide()
        for turn, page in enumerate(self._pages.values(), 2):
            self._stack.removeWidget(page)
            page.retire()
            QTimer.singleShot(
                turn * theme.AFTER_PAINTING_MS, page, page.deleteLater
            )  # All at once, they would stall it.
        self._pages.clear()
        self.rail.setVisible(self.document.is_open)
        if self.document.is_open:
            location = self.document.workspace.path or self.document.project.recipe.network.source.location
            if not is_builtin(str(location)):
                self.preferences.add_recent(Path(location))
            self.show_step("Network")
        else:
            self._refresh()
        self._stack.setFocus()  # Or the menu's button would have it, and look chosen.

    def _refresh(self) -> None:
        document = self.document
        for name, entry in ACTIONS.items():
            why_not, action = entry.why_not(document), self._actions[name]
            action.setEnabled(why_not is None)
            action.setToolTip(tooltip(why_not or f"{entry.tip(document) or entry.text} {action.shortcut().toString()}"))
        title = document.title.replace("[*]", "[*][*]")
        self.setWindowTitle(f"{title}[*] – Network Workbench" if document.is_open else f"{title}[*]")
        self.setWindowModified(document.workspace.is_modified)
        self.top_bar.refresh()
        if document.is_open:
            self.rail.refresh()
            if self.page.banner.holds_question and document.question is None:
                self.page.banner.hide()
        self.page.refresh()


def _open_next(dialog: QDialog) -> None:
    """In the next turn of events, since showing a large dialog takes as long as making it."""
    QTimer.singleShot(1, dialog, dialog.open)
