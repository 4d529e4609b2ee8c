import json

import pytest

from workbench import InputError
from workbench.base.records import Record
from workbench.base.stored_formats import Format, NewerFormat


class Lengths(Record):
    millimetres: int
    note: str = ""


def to_centimetres(document):
    return {"centimetres": document["metres"] * 100}


def to_millimetres(document):
    return {"millimetres": document["centimetres"] * 10}


LENGTHS = Format("lengths", "a length", "Measure again.", (to_centimetres, to_millimetres))


def read(tmp_path, document):
    (path := tmp_path / "length.json").write_text(json.dumps(document))
    return LENGTHS.read(path, Lengths)


@pytest.mark.parametrize(
    ("version", "content"), [(1, {"metres": 2}), (2, {"centimetres": 200}), (3, {"millimetres": 2000})]
)
def test_each_version_goes_through_the_migrations_after_it(tmp_path, version, content):
    assert read(tmp_path, {"format": "lengths", "format_version": version, **content}) == Lengths(millimetres=2000)


def test_what_is_written_has_the_last_version(tmp_path):
    assert LENGTHS.with_header({"millimetres": 1}) == {"format": "lengths", "format_version": 3, "millimetres": 1}
    with pytest.raises(NewerFormat):
        read(tmp_path, {"format": "lengths", "format_version": 4, "millimetres": 1})


@pytest.mark.parametrize(
    ("document", "why"),
    [
        ([], "some other kind of JSON"),
        ({"format": "widths", "format_version": 3}, "some other kind of JSON"),
        ({"format": "lengths", "format_version": True}, "no valid format_version"),
        ({"format": "lengths", "format_version": 0}, "no valid format_version"),
        ({"format": "lengths", "format_version": 1}, "does not hold what version 1 held"),
        ({"format": "lengths", "format_version": 3, "millimetres": "far"}, "millimetres: input should be"),
    ],
)
def test_a_damaged_file_gets_the_reason_and_the_fix(tmp_path, document, why):
    with pytest.raises(InputError, match=f"length.json cannot be read as a length: .*{why}") as error:
        read(tmp_path, document)
    assert error.value.fix == "Measure again."
