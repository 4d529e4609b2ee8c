"""The advice on which engine to ship, as a front end needs it."""

from workbench.workspace.operations.best import SearchProgress
from workbench.workspace.report.advice import Advice, Remedy, guard_can_help, sensitive_layers
from workbench.workspace.report.catalogue import Snapshot

__all__ = ["Advice", "Remedy", "SearchProgress", "lacks_sensitive_layers", "tone_of"]


def tone_of(advice: Advice) -> str:
    """The name of one of the theme's colours. Only an engine to ship is green."""
    if advice.engine is not None:
        return "good"
    return {"poor": "bad", "unchecked": "muted"}.get(advice.quality, "warning")


def lacks_sensitive_layers(subject: Snapshot) -> bool:
    """Whether `advise` could name the layers that make an engine poor."""
    project = subject.project
    return any(guard_can_help(project, each) and sensitive_layers(project, each) is None for each in subject.engines)
