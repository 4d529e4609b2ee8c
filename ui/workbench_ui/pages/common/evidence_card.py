"""Whether the network's outputs are the same after an edit, or the same as the recorded ones."""

from workbench.viewmodel import Evidence
from workbench_ui.widgets.messages import VerdictCard

_VERDICTS = {"same": ("✓", "good"), "different": ("≠", "warning"), "unverified": ("?", "warning")}


class EvidenceCard(VerdictCard):
    def __init__(self, evidence: Evidence | None = None) -> None:
        super().__init__("Evidence")
        if evidence is not None:
            self.show_evidence(evidence)

    def show_evidence(self, evidence: Evidence) -> None:
        mark, tone = _VERDICTS[evidence.verdict]
        self.say(f"{mark} {evidence.headline}", str(evidence), tone)
