"""The one table behind the menu, the top bar and the shortcuts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QKeySequence

from workbench_ui import desktop
from workbench_ui.document import Document
from workbench_ui.page_states import STEPS, why_files_are_wanting

if TYPE_CHECKING:
    from workbench_ui.window import Window

_Key = QKeySequence.StandardKey


@dataclass(frozen=True)
class Action:
    text: str
    menu: str
    run: Callable[["Window"], object]
    shortcut: QKeySequence.StandardKey | str = ""
    why_not: Callable[[Document], str | None] = lambda _: None
    tip: Callable[[Document], str] = lambda _: ""


def _needs_project(document: Document) -> str | None:
    return None if document.is_open else "Open a network first."


def _why_no_export(document: Document) -> str | None:
    if document.is_open and document.workspace.engines:
        return why_files_are_wanting(document)
    return _needs_project(document) or "Build an engine first."


def _show(step: str, window: "Window") -> None:
    window.show_step(step)


ACTIONS = {
    "open": Action("Open…", "File", lambda window: window.files.ask_and_open(), _Key.Open),
    "save": Action("Save", "File", lambda window: window.files.save(), _Key.Save, _needs_project),
    "save as": Action("Save as…", "File", lambda window: window.files.save_as(), "Ctrl+Shift+S", _needs_project),
    "export": Action("Export…", "File", lambda window: window.show_export(), "Ctrl+E", _why_no_export),
    "report": Action("Write a report…", "File", lambda window: window.files.write_report(), "Ctrl+R", _needs_project),
    "relink": Action("Relink files…", "File", lambda window: window.notices.show_relink(), why_not=_needs_project),
    "clean": Action("Clean the cache", "File", lambda window: window.notices.clean_cache(), why_not=_needs_project),
    "recover": Action("Recover unsaved work…", "File", lambda window: window.notices.show_recovery()),
    "close": Action("Close project", "File", lambda window: window.files.close(), "Ctrl+W", _needs_project),
    "quit": Action("Quit", "File", lambda window: window.close(), "Ctrl+Q"),
    "undo": Action(
        "Undo",
        "Edit",
        lambda window: window.document.workspace.undo(),
        _Key.Undo,
        lambda document: None if document.workspace.undo_name else "There is nothing to undo.",
        lambda document: f"Undo: {document.workspace.undo_name}",
    ),
    "redo": Action(
        "Redo",
        "Edit",
        lambda window: window.document.workspace.redo(),
        _Key.Redo,
        lambda document: None if document.workspace.redo_name else "There is nothing to redo.",
        lambda document: f"Redo: {document.workspace.redo_name}",
    ),
    "main": Action("Press the main button", "Edit", lambda window: window.page.main_button.click(), "Ctrl+Return"),
    "cancel": Action("Cancel the job", "Edit", lambda window: window.jobs_bar.cancel_button.click(), "Ctrl+."),
    **{
        step.lower(): Action(step, "Go to", partial(_show, step), f"Ctrl+{number}", _needs_project)
        for number, step in enumerate(STEPS, 1)
    },
    "log": Action("Log", "View", lambda window: window.jobs_bar.toggle_panel("Log"), "Ctrl+L"),
    "commands": Action("Commands", "View", lambda window: window.jobs_bar.toggle_panel("Commands"), "Ctrl+K"),
    "devices": Action("Devices…", "View", lambda window: window.show_devices(), "Ctrl+D"),
    "light": Action("Light theme", "View", lambda window: window.set_theme("light")),
    "dark": Action("Dark theme", "View", lambda window: window.set_theme("dark")),
    "system": Action("The system’s theme", "View", lambda window: window.set_theme("system")),
    "help": Action("Terms and keys", "Help", lambda window: window.show_help(), "F1"),
    "desktop": Action(
        "Add to the desktop’s menu",
        "Help",
        lambda window: window.add_to_desktop(),
        why_not=lambda _: desktop.why_not(),
        tip=lambda _: "As a command: workbench window --install-desktop-entry",
    ),
}
