"""The page of the samples whose answer an engine changes."""

import base64
from collections.abc import Sequence

from workbench.compiler.render.templates import Templates
from workbench.data.dataset import Thumbnail
from workbench.workspace.status import Engine
from workbench_resources import RESOURCES


def gallery_of(engines: Sequence[tuple[Engine, Sequence[Thumbnail]]]) -> str:
    return Templates(RESOURCES, base64=lambda png: base64.b64encode(png).decode()).text("gallery.html", engines=engines)
