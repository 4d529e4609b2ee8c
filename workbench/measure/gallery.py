"""Pictures of the samples whose answer an engine changed."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw

from workbench.data.dataset import Thumbnail
from workbench.data.samples import Samples
from workbench.measure.results import ChangedSample

# Lost boxes are drawn thicker too, so that colour is not the only signal.
_LOST, _ADDED = ("#ff3b30", 5), ("#00b4ff", 3)


def thumbnails_of(changed: Sequence[ChangedSample], samples: Samples) -> tuple[Thumbnail, ...]:
    """A label says something only beside a change of class."""
    shown = (_marked(samples.thumbnail(item.index), item).changed(remark=item.change) for item in changed)
    return tuple(item if item.remark.startswith("class") else item.changed(label=None) for item in shown)


def _marked(thumbnail: Thumbnail, item: ChangedSample) -> Thumbnail:
    if not (thumbnail.png and (item.lost_boxes or item.added_boxes)):
        return thumbnail
    image, content = Image.open(io.BytesIO(thumbnail.png)).convert("RGB"), io.BytesIO()
    for boxes, (colour, width) in ((item.lost_boxes, _LOST), (item.added_boxes, _ADDED)):
        for left, top, right, bottom in boxes:
            xs, ys = (
                sorted((left * image.width, right * image.width)),
                sorted((top * image.height, bottom * image.height)),
            )
            ImageDraw.Draw(image).rectangle((xs[0], ys[0], xs[1], ys[1]), outline=colour, width=width)
    image.save(content, "PNG", compress_level=1)
    return thumbnail.changed(png=content.getvalue())
