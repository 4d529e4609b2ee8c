"""The base of the typed, frozen records that cross boundaries between packages, processes and files."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from workbench.base.errors import InputError, nearest, unknown_name


class Record(BaseModel):
    """An immutable value that can be written as JSON and sent to a worker."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def changed(self, **fields: Any) -> Self:
        """A copy with other values in some fields."""
        return self.model_copy(update=fields)


R = TypeVar("R", bound=Record)


# A field at its default is left out of keys, so that a record can grow without making users' results stale. These
# fields are the exceptions: the keys in files of format version 1 hold them. Never add to this table or take from it.
_KEYED_AT_DEFAULT = {
    "Budget": "min_agreement max_error lowest may_leave_it",
    "Cut": "inputs outputs",
    "QuantizationScheme": "activations gives_floats rest sums_pairs_in_16_bits",
    "EngineLayer": "precision on_cpu ms tensor_cores operations weight_bytes tensor_bytes",
    "EngineSpec": "budget machine",
    "Judging": "answers min_score overlap anchors",
    "LayerProfile": "why_apart",
    "Preprocessing": "resize crop_fraction padding interpolation order layout divisor mean deviation",
    "Replace": "settings file all_of_kind",
}


def key_of(*parts: object) -> str:
    """A name for whatever follows from `parts`: equal parts give equal keys, on any machine and in any release."""
    text = json.dumps(parts, sort_keys=True, default=lambda record: _keyed(record, record.model_dump(mode="json")))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _keyed(value: object, dumped: Any) -> Any:
    """`dumped`, which is `value` as JSON, without the fields that keys leave out. A `kind` tells records apart."""
    if isinstance(value, Record):
        fields, always = type(value).model_fields, _KEYED_AT_DEFAULT.get(type(value).__name__, "").split()
        return {
            name: _keyed(item, dumped[name])
            for name, item in value
            if name in always or name == "kind" or item != fields[name].default
        }
    if isinstance(value, tuple | list):
        return [_keyed(*pair) for pair in zip(value, dumped, strict=True)]
    if isinstance(value, dict):
        return {key: _keyed(item, text) for item, (key, text) in zip(value.values(), dumped.items(), strict=True)}
    return dumped


def parse_settings(model: type[R], settings: Mapping[str, object], owner: str) -> R:
    """Check what a user typed as `KEY=VALUE` pairs against `model`. `owner` names it in errors."""
    for key in settings:
        if key not in model.model_fields:
            raise unknown_name(f"setting of {owner}", key, model.model_fields)
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0]) if first["loc"] else ""
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        field = model.model_fields.get(key)
        if first["type"] == "missing":
            raise InputError(f"{owner} needs the setting {key}.", (field.description or "") if field else "") from error
        subject = f"{key}={settings.get(key, '')}" if key else "this combination"
        choices = re.findall(r"'([^']+)'", reason) if first["type"] == "literal_error" else []
        close = nearest(str(first["input"]), {choice: choice for choice in choices})
        raise InputError(
            f"{owner} cannot take {subject}: {reason[0].lower()}{reason[1:]}.",
            (f"Did you mean '{close}'? " if close else "") + ((field.description or "") if field else ""),
        ) from error


def to_json(document: Mapping[str, Any], first: Iterable[str] = ()) -> str:
    """JSON for people and for diffs: one key a line, with each list of plain values kept on its line."""

    def text(item: Any, indent: str) -> str:
        inner = indent + "  "
        if isinstance(item, dict) and item:
            lines = [f"{inner}{text(key, inner)}: {text(value, inner)}" for key, value in item.items()]
            return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
        if isinstance(item, list) and any(isinstance(value, dict | list) for value in item):
            return "[\n" + ",\n".join(inner + text(value, inner) for value in item) + f"\n{indent}]"
        return json.dumps(item, allow_nan=False)

    return text({key: document[key] for key in first} | dict(document), "") + "\n"
