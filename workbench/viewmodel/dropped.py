"""Whether a dropped file or folder is data, or else a network or a project."""

from pathlib import Path

from workbench import InputError
from workbench.data.dataset import ARRAY_SUFFIXES, IMAGE_SUFFIXES, TABLE_SUFFIXES
from workbench.network.importers.table import NETWORK_SUFFIXES, importer_for


def may_be_data(path: Path) -> bool:
    is_data_file = path.suffix.lower() in ARRAY_SUFFIXES | IMAGE_SUFFIXES | TABLE_SUFFIXES
    return is_data_file or (path.is_dir() and importer_for(path) is None)


def is_data(path: Path) -> bool:
    """A MAT-file can hold either a network or samples, so it counts as data only where it is dropped on a dataset."""
    return may_be_data(path) and path.suffix.lower() not in NETWORK_SUFFIXES


def are_pictures(paths: list[Path]) -> bool:
    return bool(paths) and all(path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir() for path in paths)


def are_samples(paths: list[Path]) -> bool:
    """Files that the Try page takes. A folder is a dataset."""
    return bool(paths) and all(is_data(path) and not path.is_dir() for path in paths)


def sample_filter(*, with_pictures: bool) -> str:
    """For a file dialog."""
    suffixes = sorted(ARRAY_SUFFIXES | (IMAGE_SUFFIXES if with_pictures else TABLE_SUFFIXES))
    return f"{'Pictures' if with_pictures else 'Tables'} and arrays (*{' *'.join(suffixes)})"


def only_path(paths: list[Path]) -> Path:
    """Raises an error for what cannot be used as it was dropped."""
    if any(path.suffix.lower() in IMAGE_SUFFIXES for path in paths):
        raise InputError("Images are taken by the folder.", "Drop the folder that holds them.")
    if len(paths) > 1:
        raise InputError(f"{len(paths)} files were dropped at once.", "Drop one network, project or folder at a time.")
    return paths[0]
