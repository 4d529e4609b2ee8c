"""What is checked in a MAT-file before mat-io reads it, since its compiled reader trusts what a file says."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import h5py

from workbench.base import limits
from workbench.base.errors import InputError

_HEADER_BYTES, _TAG_BYTES = 128, 8
_TEXT, _MATRIX, _COMPRESSED = 1, 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_SPARSE, _ARRAY_CLASSES, _IS_COMPLEX = 5, range(4, 16), 0x800


def check_container(path: Path) -> int:
    """The size of what the file holds, unpacked. Raises an InputError, or for a damaged file whatever it leads to."""
    size = limits.checked_size(path, limits.MAT_FILE)
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if 0 in header[:4]:  # Version 4 has neither compression nor nesting.
        return size
    order = {b"IM": "<", b"MI": ">"}[header[126:]]
    objects_at, version = struct.unpack(f"{order}QH", header[116:126])
    return _check_hdf5(path) if version >> 8 == 2 else _Level5(path, order).check(objects_at)


def variable_names(path: Path) -> set[str]:
    """Those of a little-endian file of version 5 to 7. Any other file raises whatever its bytes lead to."""
    limits.checked_size(path, limits.MAT_FILE)
    return set(_Level5(path, "<").names()) - {""}


def _check_hdf5(path: Path) -> int:
    """Version 7.3 is HDF5, in which a name or an array can stand for a part of any other file."""
    outside = InputError(f"{path} refers to data in other files, which are not read.", "Save it again in MATLAB.")
    links: list[tuple[str, object]] = []
    size = 0
    with h5py.File(path, "r") as file:
        file.visititems_links(lambda name, link: links.append((name, link)))
        if not all(isinstance(link, h5py.HardLink) for _, link in links):
            raise outside
        for name, _ in links:
            limits.MAT_NESTING.check(name.count("/"), f"The structs of {path} are nested")
            if isinstance(item := file[name], h5py.Dataset):
                if item.external or item.is_virtual:
                    raise outside
                size += item.nbytes
    limits.MAT_FILE.check(size, f"Unpacked, {path} has")
    return size


class _Level5:
    """Versions 5 to 7: elements that each start with their type and length. A matrix is made of more of them."""

    def __init__(self, path: Path, order: str) -> None:
        self._path, self._tag = path, struct.Struct(f"{order}II")

    def check(self, objects_at: int) -> int:
        content = memoryview(self._path.read_bytes())
        variables = list(self._elements(content, _HEADER_BYTES))
        sizes = [self._unpacked_size(data) if kind == _COMPRESSED else len(data) for _, kind, data in variables]
        limits.MAT_FILE.check(sum(sizes), f"Unpacked, {self._path} has")
        for (at, kind, data), size in zip(variables, sizes, strict=True):
            if kind == _COMPRESSED:
                _, kind, data = next(self._elements(memoryview(zlib.decompressobj().decompress(data, size))))
            if kind != _MATRIX:
                raise ValueError("a variable is no matrix")
            parts = self._check_matrix(data, 0)
            if at == objects_at:  # The objects' properties are the bytes of one matrix, laid out as a file again.
                for _, kind, inner in self._elements(parts[-1], _TAG_BYTES):
                    if kind != _MATRIX:
                        raise ValueError("the objects are no matrix")
                    self._check_matrix(inner, 0)
        return sum(sizes)

    def names(self) -> Iterator[str]:
        """A matrix starts with its flags, its sizes and its name. An object has no sizes."""
        for _, kind, data in self._elements(memoryview(self._path.read_bytes()), _HEADER_BYTES):
            if kind == _COMPRESSED:
                _, _, data = next(self._elements(memoryview(zlib.decompressobj().decompress(data[: 2**16], 2**10))))
            yield next(bytes(part).decode() for _, kind, part in self._elements(data) if kind == _TEXT)

    def _unpacked_size(self, packed: memoryview) -> int:
        return _TAG_BYTES + int(self._tag.unpack(zlib.decompressobj().decompress(packed[: 2**16], _TAG_BYTES))[1])

    def _elements(self, data: memoryview, at: int = 0) -> Iterator[tuple[int, int, memoryview]]:
        """The place, the type and the content of each."""
        while at + _TAG_BYTES <= len(data):
            kind, length = self._tag.unpack_from(data, at)
            if kind >> 16:  # Up to four bytes are kept in the tag itself.
                yield at, kind & 0xFFFF, data[at + 4 : at + _TAG_BYTES]
                at += _TAG_BYTES
                continue
            # Octave counts a few bytes too many in a matrix of text.
            if at + _TAG_BYTES + length > len(data) and kind != _MATRIX:
                raise ValueError("an element is cut short")
            yield at, kind, data[at + _TAG_BYTES : at + _TAG_BYTES + length]
            at += _TAG_BYTES + length + (0 if kind == _COMPRESSED else -length % 8)

    def _check_matrix(self, data: memoryview, depth: int) -> list[memoryview]:
        if depth > limits.MAT_NESTING.most:
            raise limits.MAT_NESTING.passed(f"The cells and structs of {self._path} are nested")
        parts = list(self._elements(data))
        flags = self._tag.unpack(parts[0][2])[0] if parts else 0
        is_array = flags & 0xFF in _ARRAY_CLASSES
        # Flags, sizes and a name, then the values, with two lists of indices before those of a sparse matrix.
        if is_array and len(parts) != 4 + 2 * (flags & 0xFF == _SPARSE) + bool(flags & _IS_COMPLEX):
            raise ValueError("an array lacks a part")
        for _, kind, inner in parts:
            if kind == _MATRIX and not is_array:
                self._check_matrix(inner, depth + 1)
            elif kind not in _PLAIN_TYPES:
                raise ValueError("an element is of no known type")
        return [content for _, _, content in parts]
