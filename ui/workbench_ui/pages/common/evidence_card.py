"""What a comparison found."""

from workbench.viewmodel import Evidence
from workbench_ui.widgets.controls import label, restyle
from workbench_ui.widgets.layout import Card, column

_VERDICTS = {"same": ("✓", "good"), "different": ("≠", "warning"), "unverified": ("?", "warning")}


class EvidenceCard(Card):
    def __init__(self, evidence: Evidence | None = None) -> None:
        super().__init__()
        self.headline, self.detail = label(look="strong", wrap=True), label(tone="muted", wrap=True)
        self.setLayout(column(self.headline, self.detail, gap=3, pad=12))
        if evidence is not None:
            self.show_evidence(evidence)

    def say(self, headline: str, detail: str, tone: str = "") -> None:
        self.headline.setText(headline)
        self.detail.setText(detail)
        restyle(self.headline, tone=tone)

    def show_evidence(self, evidence: Evidence) -> None:
        mark, tone = _VERDICTS[evidence.verdict]
        self.say(f"{mark} {evidence.headline}", str(evidence), tone)
