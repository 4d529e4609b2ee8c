"""Finding the mask of each image.

Masks lie in a folder such as `masks` or `annotations`, inside the images' folder or beside it, or among the images with
a name such as `cell_mask.png`. An image and its mask have the same path, but for those folders, that ending and the
file type.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from workbench.base.errors import InputError
from workbench.data.dataset import IMAGE_SUFFIXES, existing_path, sample_files
from workbench.training.data.records import Masks

_MASK_WORD = (
    r"masks?|(pixel ?)?labels?|annot(ation)?s?|gt(fine)?|ground[ _-]?truths?|seg(mentation)?s?(class)?|trimaps?"
)
_MASK_FOLDER = re.compile(rf"(?P<rest>.*?)[ _-]?(?:{_MASK_WORD})", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"(?P<rest>.*?)[ _-]?(?:(jpeg)?images?|imgs?|photos?|pictures?|inputs?)", re.IGNORECASE)
_MASK_ENDING = re.compile(rf"[ ._-](?:{_MASK_WORD})$", re.IGNORECASE)
_IMAGE_ENDING = re.compile(r"[ ._-](image|img|sat|rgb)$", re.IGNORECASE)
_FIX = "Give each image a mask of the same name, in a folder `masks` beside the images, or name that folder (--masks)."


def masks_beside(folder: Path) -> Masks | None:
    """For `shapes/images`, the folder `shapes/masks`. For `images/train`, it is `masks/train`."""
    for images in (folder, folder.parent):
        named = _IMAGE_FOLDER.fullmatch(images.name)
        rest = (named["rest"] if named else images.name).lower()
        found = [
            other / folder.relative_to(images)
            for other in sorted(images.parent.glob("*"))
            if other != images and (match := _MASK_FOLDER.fullmatch(other.name)) and match["rest"].lower() == rest
        ]
        if len(found) == 1 and found[0].is_dir():
            return Masks(location=str(found[0]))
    return None


def without_masks(files: Sequence[Path]) -> list[Path]:
    folder = _innermost(files)
    return [file for file in files if not _is_mask(file.relative_to(folder))] or list(files)


def are_images_and_masks(files: Sequence[Path]) -> bool:
    """Whether they lie in two folders such as `images` and `masks`, which nobody means as two classes."""
    folder = _innermost(files)
    tops = {file.relative_to(folder).parts[0] for file in files}
    return len(tops) == 2 and all(any(map(kind.fullmatch, tops)) for kind in (_IMAGE_FOLDER, _MASK_FOLDER))


def paired_masks(folder: Path, files: Sequence[Path], given: Masks | None) -> tuple[list[Path], list[Path]]:
    """The images among `files`, and the mask of each."""
    if given is None:
        folder = _innermost(files)
        root, masks = folder, [file for file in files if _is_mask(file.relative_to(folder))]
    else:
        root = existing_path(given.location)
        masks = [file for file in sample_files(root) if file.suffix.lower() in IMAGE_SUFFIXES] if root.is_dir() else []
        if root == folder:
            masks = [file for file in masks if _is_mask(file.relative_to(folder))]
    images = sorted(set(files) - set(masks), key=Path.as_posix)
    if not masks or not images:
        absent = "images" if masks else "masks"
        raise InputError(f"The network gives a class for each pixel, but there are no {absent} in {root}.", _FIX)
    by_path, by_name = defaultdict(list), defaultdict(list)
    for mask in masks:
        key = _key(mask.relative_to(root))
        by_path[key].append(mask)
        by_name[key[-1]].append(mask)
    keys = [_key(image.relative_to(folder)) for image in images]
    are_names_unique = len({key[-1] for key in keys}) == len(keys)
    found = [by_path[key] or (by_name[key[-1]] if are_names_unique else []) for key in keys]
    if unmasked := [image for image, its in zip(images, found, strict=True) if not its]:
        others = f" Nor have {len(unmasked) - 1:,} other images." if len(unmasked) > 2 else ""
        raise InputError(
            f"{unmasked[0]} has no mask in {root}.{others}",
            f"Add a mask named {unmasked[0].stem}.png, or take the image out.",
        )
    for image, its in zip(images, found, strict=True):
        if len(its) > 1:
            raise InputError(f"{image} has two masks: {its[0]} and {its[1]}.", "Keep one of them.")
    return images, [its[0] for its in found]


def _innermost(files: Sequence[Path]) -> Path:
    """The folder that holds them all. Its own name says nothing of any one of them."""
    return Path(os.path.commonpath(list({file.parent for file in files})))


def _is_mask(path: Path) -> bool:
    return bool(_MASK_ENDING.search(path.stem)) or any(map(_MASK_FOLDER.fullmatch, path.parts[:-1]))


def _key(path: Path) -> tuple[str, ...]:
    matches = ((part, _MASK_FOLDER.fullmatch(part) or _IMAGE_FOLDER.fullmatch(part)) for part in path.parts[:-1])
    folders = [match["rest"] if match else part for part, match in matches]
    stem = _IMAGE_ENDING.sub("", _MASK_ENDING.sub("", path.stem))
    # Some tools name the mask of cat.jpg cat.jpg.png.
    stem = Path(stem).stem if Path(stem).suffix.lower() in IMAGE_SUFFIXES else stem
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in (*filter(None, folders), stem))
