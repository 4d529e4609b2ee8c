"""Masks as people save them, and how they follow their pictures."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests.training.data.support import SEGMENTER, save, scanned, shapes, signature
from workbench import InputError
from workbench.data.preprocessing import Preprocessing
from workbench.training.data.records import IGNORED, Masks

COLOURS = np.array([(0, 0, 0), (0, 128, 0), (200, 0, 0)], np.uint8)
NEAREST = Preprocessing(interpolation="nearest")


def with_palette(classes, colours):
    image = Image.fromarray(classes.astype(np.uint8)).convert("P")
    image.putpalette(colours.ravel().tolist())
    return image


def own_palette(classes, index):
    order = np.roll(np.arange(3), index)
    return with_palette(np.argsort(order)[classes], COLOURS[order])


CODINGS = {
    "indexed": (lambda classes, _: Image.fromarray(classes), ("0", "1", "2")),
    "16 bits": (lambda classes, _: Image.fromarray(classes.astype(np.uint16)), ("0", "1", "2")),
    "indexed in RGB": (lambda classes, _: Image.fromarray(classes).convert("RGB"), ("0", "1", "2")),
    "palette": (lambda classes, _: with_palette(classes, COLOURS[::-1]), ("0", "1", "2")),
    "greys": (lambda classes, _: Image.fromarray(np.uint8([0, 128, 255])[classes]), ("0", "128", "255")),
    "colours": (lambda classes, _: Image.fromarray(COLOURS[classes]), ("0", "#008000", "#c80000")),
    "a palette each": (own_palette, ("0", "#008000", "#c80000")),
    "on a clear layer": (
        lambda classes, _: Image.fromarray(np.dstack([COLOURS[classes], np.uint8(255) * (classes > 0)])),
        ("transparent", "#008000", "#c80000"),
    ),
}


def written(root, code=CODINGS["indexed"][0], image="images/{}.png", mask="masks/{}.png"):
    for index in range(5):
        picture, classes = shapes(index)
        save(picture, root / image.format(index))
        save(code(classes, index), root / mask.format(index))
    return root


def pairs(split, *options):
    """The classes that the pictures show, and those that the masks give."""
    rows = split.open()[0].rows(range(4), *options)
    return np.rint(rows.inputs["input"][..., 0] / 100), rows.targets


@pytest.mark.parametrize("coding", CODINGS)
def test_every_coding_gives_the_same_classes(tmp_path, coding):
    split = scanned(written(tmp_path, CODINGS[coding][0]), SEGMENTER, NEAREST)
    shown, given = pairs(split)
    assert (split.summary.task, split.summary.classes) == ("masks", CODINGS[coding][1])
    assert split.summary.keeps_classes
    assert (shown == given).all()
    assert set(given.ravel()) == {0, 1, 2}


@pytest.mark.sweep(3)
@pytest.mark.parametrize(
    ("image", "mask", "given"),
    [
        ("images/{}.png", "masks/{}.png", "images"),
        ("all/{}.png", "all/{}_mask.png", "all"),
        ("JPEGImages/{}.bmp", "SegmentationClass/{}.PNG", ""),
        ("images/train/{}.png", "annotations/train/{}.png", "images/train"),
        ("cell_segmentation/img/{}.png", "cell_segmentation/gt/{}.png", ""),
        ("train/{}.png", "train_labels/{}.png.png", "train"),
    ],
)
def test_masks_are_found_in_the_usual_places(tmp_path, image, mask, given):
    shown, targets = pairs(scanned(written(tmp_path, image=image, mask=mask) / given, SEGMENTER, NEAREST))
    assert (shown == targets).all()


@pytest.mark.sweep(3)
@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
@pytest.mark.parametrize("augmentation", ["none", "auto"])
def test_a_mask_follows_its_picture(tmp_path, resize, augmentation):
    steps = NEAREST.changed(resize=resize, crop_fraction=0.8, padding=0)
    masks = {"masks": Masks(location=str(tmp_path / "drawn"))}
    written(tmp_path, mask="drawn/{}.png")
    split = scanned(tmp_path / "images", signature((3, 96, 96), (3, 96, 96)), steps, given=masks)
    shown, given = pairs(split, augmentation)
    assert (shown == given)[given != IGNORED].mean() > 0.99
    if augmentation == "none":
        assert (given == IGNORED).mean() == pytest.approx(1 / 3 if resize == "letterbox" else 0)


def test_255_is_ignored_among_class_numbers_and_is_the_object_in_black_and_white(tmp_path):
    written(tmp_path / "a", lambda classes, _: Image.fromarray(np.uint8([0, 1, 255])[classes]))
    shown, given = pairs(scanned(tmp_path / "a", SEGMENTER, NEAREST))
    assert (given == np.where(shown == 2, IGNORED, shown)).all()
    shown, given = pairs(
        scanned(written(tmp_path / "b", lambda each, _: Image.fromarray(each > 0)), SEGMENTER, NEAREST)
    )
    assert (given == (shown > 0)).all()
    written(tmp_path / "c", CODINGS["colours"][0])
    shown, given = pairs(scanned(tmp_path / "c", SEGMENTER, NEAREST, given={"ignore": ("#008000",)}))
    assert (given == np.where(shown == 1, IGNORED, shown / 2)).all()


def test_black_and_white_jpegs_are_cut_and_other_blended_masks_are_refused(tmp_path):
    written(tmp_path / "a", lambda classes, _: Image.fromarray(np.uint8(255) * (classes > 0)), mask="masks/{}.jpg")
    shown, given = pairs(scanned(tmp_path / "a", SEGMENTER, NEAREST))
    assert (given == (shown > 0)).all()
    written(tmp_path / "b", lambda classes, _: Image.fromarray(COLOURS[classes]).filter(ImageFilter.GaussianBlur(0.6)))
    with pytest.raises(InputError, match=r"masks/\d\.png has blended values.*\n.*nearest neighbours"):
        scanned(tmp_path / "b", SEGMENTER)


def test_faults_of_masks_name_the_file_and_the_fix(tmp_path):
    written(tmp_path)
    with pytest.raises(InputError, match="holds images with masks, but the network gives no class for each pixel"):
        scanned(tmp_path)
    save(Image.new("L", (24, 16)), tmp_path / "masks/3.png")
    with pytest.raises(InputError, match=r"3\.png is 24 × 16 pixels, but its image images/3\.png is 48 × 32\.\nSave"):
        scanned(tmp_path, SEGMENTER)
    (tmp_path / "masks/3.png").write_text("no picture")
    with pytest.raises(InputError, match=r"masks/3\.png cannot be read"):
        scanned(tmp_path, SEGMENTER)
    (tmp_path / "masks/3.png").unlink()
    with pytest.raises(InputError, match=r"images/3\.png has no mask.*\nAdd a mask named 3\.png"):
        scanned(tmp_path, SEGMENTER)
    (tmp_path / "masks").rename(tmp_path / "drawn")
    with pytest.raises(InputError, match="there are no masks in"):
        scanned(tmp_path / "images", SEGMENTER)
    assert scanned(tmp_path / "images", SEGMENTER, keep_classes=True).summary.task == "unlabelled"
