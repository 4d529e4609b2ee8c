"""Users' results are filed under keys, so a key must mean the same in every release."""

import typing

from tests.support import FIXTURES
from workbench.base.records import Record, key_of
from workbench.measure.judging import Judging
from workbench.measure.results import LayerProfile
from workbench.precision.settings import QuantizationScheme
from workbench.project.file import read_project
from workbench.project.recipe import Recipe


def records_in(hint):
    for argument in typing.get_args(hint):
        yield from records_in(argument)
    if isinstance(hint, type) and issubclass(hint, Record):
        yield hint
        for field in hint.model_fields.values():
            yield from records_in(field.annotation)


def defaults():
    for record in {each for root in (Recipe, QuantizationScheme, LayerProfile) for each in records_in(root)}:
        for name, field in record.model_fields.items():
            if not field.is_required():
                default = field.default
                yield f"{record.__name__}.{name} = {key_of(default) if isinstance(default, Record) else default!r}"


def test_no_default_changes():
    """A file that lacks a field gets its default, and keys leave it out. Another default would change what both mean.

    `python -m tests.project.test_keys` prints the list. Add lines to it, and change none.
    """
    assert sorted(defaults()) == (FIXTURES / "defaults.txt").read_text(encoding="utf-8").splitlines()


def test_a_new_field_changes_keys_only_once_it_is_set():
    grown = type("Judging", (Judging,), {"__annotations__": {"later": int}, "later": 3, "__module__": __name__})

    class Holder(Record):
        inner: tuple[grown, ...]

    assert key_of(grown()) == key_of(Judging()) != key_of(grown(later=4))
    assert key_of(Holder(inner=[grown()])) == key_of({"inner": [Judging()]})


def test_the_recipe_of_format_1_gives_the_keys_that_were_stored_with_it():
    project = read_project(FIXTURES / "project_v1" / "everything.wbproj")
    recipe, results = project.recipe, project.results
    assert {recipe.engine_key(spec) for spec in recipe.engines} <= {build.key for build in results.builds}
    assert recipe.accuracy_key(recipe.engines[0]) in {accuracy.key for accuracy in results.accuracies}
    assert recipe.calibration_key in {calibration.key for calibration in results.calibrations}


if __name__ == "__main__":
    print(*sorted(defaults()), sep="\n")
