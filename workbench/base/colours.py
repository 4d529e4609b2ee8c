"""The one table of colours, for the window, the charts and the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Colours:
    page: str
    panel: str
    card: str
    field: str
    border: str
    hover: str
    text: str
    muted: str
    faint: str
    accent: str
    accent_fill: str
    selected: str
    good: str
    warning: str
    bad: str
    series: tuple[str, ...]  # None is green or red, which would pass for a verdict.

    def of_series(self, index: int | None) -> str:
        """None is grey."""
        return self.muted if index is None else self.series[index % len(self.series)]


LIGHT = Colours(
    page="#f3f4f6",
    panel="#ffffff",
    card="#ffffff",
    field="#ffffff",
    border="#d9dce2",
    hover="#eef0f4",
    text="#1b1e23",
    muted="#636b78",
    faint="#aab0ba",
    accent="#2563df",
    accent_fill="#2563df",
    selected="#e1ebfd",
    good="#15803d",
    warning="#b45f06",
    bad="#cf2f2a",
    series=("#2563df", "#c97a08", "#8a4fd3", "#0e93a8", "#c2378f", "#8a5a3c", "#27357e", "#6b7280"),
)
DARK = Colours(
    page="#17181b",
    panel="#202329",
    card="#202329",
    field="#17181b",
    border="#363a43",
    hover="#2a2e36",
    text="#e7e9ed",
    muted="#9aa1ad",
    faint="#5a606b",
    accent="#5b97ff",
    accent_fill="#3274ec",
    selected="#26364f",
    good="#43c781",
    warning="#eba53d",
    bad="#f4716c",
    series=("#5b97ff", "#eba53d", "#b48af0", "#3cc3d6", "#ea78bd", "#c49a7c", "#c3cdfb", "#9aa1ad"),
)
