"""Writing a file under a name that a dialog has given. The user has agreed to replace whatever has that name."""

from pathlib import Path

from workbench.base.files import write_atomically
from workbench.gate.formats import as_junit, as_markdown
from workbench.gate.report import GateReport
from workbench.project.recipe import Recipe
from workbench.workspace.outputs import check_unread

# By the option of `workbench gate` that writes the same.
_GATE_FORMATS = {"junit": as_junit, "markdown": as_markdown}


def replace_file(path: Path, content: bytes, recipe: Recipe, *also_read: Path) -> None:
    """Still refuses a file that the project reads."""
    check_unread(path, recipe, *also_read)
    write_atomically(path, content)


def gate_checks_for(path: Path, report: GateReport) -> tuple[str, bytes]:
    """The format that the name asks for, and the checks in it."""
    name = "junit" if path.suffix.lower() == ".xml" else "markdown"
    return name, _GATE_FORMATS[name](report)
