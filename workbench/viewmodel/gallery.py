"""The page of the samples whose answer an engine changes, or on which two networks differ."""

import base64
from collections.abc import Sequence

from workbench.compiler.render.templates import Templates
from workbench.data.dataset import Thumbnail
from workbench.measure.two_networks.results import NetworkComparison
from workbench.workspace.report.differences import Differences
from workbench.workspace.status import Engine
from workbench_resources import RESOURCES

_KEYS = {
    "boxes": "Lost boxes are thick and red, added ones blue, and those that both have are thin and green.",
    "pixels": "Pixels whose class changed are red.",
}
_Section = tuple[str, str, Sequence[Thumbnail]]


def gallery_of(engines: Sequence[tuple[Engine, Sequence[Thumbnail]]]) -> str:
    return _page(
        [
            _section(engine.name, engine.grade.reason, Differences.of(engine.accuracy), samples)
            for engine, samples in engines
            if engine.accuracy
        ]
    )


def comparison_gallery(found: NetworkComparison, samples: Sequence[Thumbnail]) -> str:
    title, words = f"{found.other.title} → {found.project.title}", " ".join((found.sentence, *found.notes))
    return _page([_section(title, words, Differences.between(found), samples)])


def _section(title: str, words: str, differences: Differences, samples: Sequence[Thumbnail]) -> _Section:
    if differences.aspects[:1] == ["values"]:
        words += " These are the samples with the largest differences." * bool(samples)
    elif differences.aspects:
        some = f", and these {len(samples)} changed most" * (len(samples) < differences.changed_count)
        words += f" {differences.changed_count:,} of {differences.samples:,} samples changed{some}."
        words += f" {_KEYS.get(differences.answers, '')}"
    return title, words.strip(), samples


def _page(sections: Sequence[_Section]) -> str:
    templates = Templates(RESOURCES, base64=lambda png: base64.b64encode(png).decode())
    return templates.text("gallery.html", sections=sections)
