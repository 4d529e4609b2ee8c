"""Pictures of the samples whose answer changed, with their boxes or their mask drawn in."""

import io

import numpy as np
from PIL import Image, ImageDraw

from workbench.data.dataset import Thumbnail
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Samples
from workbench.measure.detail import ShownSample, decoded_mask
from workbench_resources.bundle.pictures import decoded

# Lost boxes are drawn thicker too, so that colour is not the only signal.
_KEPT, _LOST, _ADDED = ("#22c55e", 1), ("#ff3b30", 5), ("#00b4ff", 3)
_DIFFERS, _TINTS = (255, 45, 45, 255), ((34, 197, 94), (59, 130, 246), (250, 204, 21), (168, 85, 247), (34, 211, 238))
_SIDE, _TINT_OPACITY = 256, 115


def whole_thumbnail(samples: Samples, index: int, preprocessing: Preprocessing) -> Thumbnail:
    """Of a picture as it is stored, which two networks may crop differently."""
    with samples.stored_picture(index) as stored:
        image = decoded(stored, dict(preprocessing), is_surveyed=True)
    image.thumbnail((_SIDE, _SIDE))
    return Thumbnail(name=samples.name_of(index), label=samples.label_of(index), png=_png_of(image))


def marked(thumbnail: Thumbnail, sample: ShownSample) -> Thumbnail:
    """A label says something only beside a class."""
    label = thumbnail.label if sample.label or " → " in sample.change else None
    thumbnail = thumbnail.changed(remark=sample.change, label=label, class_name=sample.label)
    if not (thumbnail.png and (sample.lost_boxes or sample.added_boxes or sample.mask)):
        return thumbnail
    image = Image.open(io.BytesIO(thumbnail.png)).convert("RGBA")
    if mask := decoded_mask(sample.mask):
        classes, differs = mask
        tints = np.dstack([np.array(_TINTS)[classes % len(_TINTS)], _TINT_OPACITY * (classes >= 0)])
        tints[differs] = _DIFFERS
        image.alpha_composite(Image.fromarray(tints.astype(np.uint8)).resize(image.size, Image.Resampling.NEAREST))
    for boxes, (colour, width) in (
        (sample.kept_boxes, _KEPT),
        (sample.lost_boxes, _LOST),
        (sample.added_boxes, _ADDED),
    ):
        for left, top, right, bottom in boxes:
            xs, ys = (
                sorted((left * image.width, right * image.width)),
                sorted((top * image.height, bottom * image.height)),
            )
            ImageDraw.Draw(image).rectangle((xs[0], ys[0], xs[1], ys[1]), outline=colour, width=width)
    return thumbnail.changed(png=_png_of(image.convert("RGB")))


def _png_of(image: Image.Image) -> bytes:
    image.save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()
