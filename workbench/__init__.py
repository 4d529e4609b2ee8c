"""Network Workbench: from a trained network to a fast, verified, deployable engine."""

import os
from typing import TYPE_CHECKING

# ONNX Runtime reports to its makers from the moment it is imported, unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from workbench.base.version import __version__

if TYPE_CHECKING:
    from workbench.base.errors import Cancelled, InputError, WorkbenchError
    from workbench.data.questions import Question
    from workbench.jobs.job import Job
    from workbench.workspace.workspace import Workspace
else:

    def __getattr__(name: str) -> object:
        """Workers need none of the caller's side, and a command provides for Ctrl-C before it imports anything."""
        if name not in __all__:
            raise AttributeError(f"module 'workbench' has no attribute '{name}'")
        from importlib import import_module

        module = {"Job": "jobs.job", "Question": "data.questions", "Workspace": "workspace.workspace"}.get(
            name, "base.errors"
        )
        return getattr(import_module(f"workbench.{module}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = ["Cancelled", "InputError", "Job", "Question", "WorkbenchError", "Workspace", "__version__"]
