"""Reading a network from any kind of source."""

from pathlib import Path

import onnx_ir as ir

from workbench.base.errors import InputError, file_hint
from workbench.base.files import sha256_of, unreadable
from workbench.jobs.reporter import Reporter
from workbench.network.builtin import BUILTINS, builtin_at, is_builtin
from workbench.network.importers.onnx_file import read_onnx, side_files
from workbench.network.importers.other_frameworks import refuse_foreign
from workbench.network.source import Source, network_file


def read_network(
    location: str, reporter: Reporter, *, part: str | None = None, may_download: bool = False
) -> tuple[ir.Model, Source]:
    """The network at a location, and the record of what was there."""
    # The MATLAB and Hugging Face libraries take a second to import, so each waits until it is needed.
    if is_builtin(location):
        builtin_at(location)
    if part is not None and (is_builtin(location) or not _is_mat_file(Path(location))):
        raise InputError(f"{location} holds one network, so there is no '{part}' to choose.", "Leave the choice out.")
    if location.startswith("pretrained:"):
        from workbench.network.importers.pretrained.hub import weights_file
        from workbench.network.importers.pretrained.importer import read_pretrained

        path = weights_file(location, reporter, may_download=may_download)
        reporter.progress(f"Assembling {location}")
        return read_pretrained(location, path), Source(location=location, sha256=sha256_of(path))

    path = network_file(location)
    reporter.progress(f"Reading {location if is_builtin(location) else path.name}")
    if _is_mat_file(path):
        from workbench.network.importers.matlab.reader import read_mat

        model = read_mat(path, part)
    else:
        model = read_onnx(path)
    beside = {name: sha256_of(path.resolve().parent / name) for name in side_files(model)}
    return model, Source(location=location, sha256=sha256_of(path), part=part, side_files=beside)


def _is_mat_file(path: Path) -> bool:
    try:
        refuse_foreign(path)
    except OSError as error:
        raise unreadable(path, error) from error
    if not path.is_file():
        raise InputError(
            f"{path} is a folder, not a network." if path.is_dir() else f"There is no file {path}.",
            f"{file_hint(path, BUILTINS)}Give an .onnx or .mat file, sample:NAME or pretrained:NAME. "
            "If a project's source has moved, use Relink files in the menu, or `workbench relink PROJECT`.",
        )
    try:
        with path.open("rb") as file:
            return file.read(6) == b"MATLAB" or path.suffix.lower() == ".mat"
    except OSError as error:
        raise unreadable(path, error) from error
