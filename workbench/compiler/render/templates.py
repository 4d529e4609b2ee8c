"""Filling in a folder of strict templates."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from workbench.compiler.render.names import comment, string_literal
from workbench.network.tensors import shape_text


class Templates:
    """`name.jinja` gives `name`. In HTML, every value is escaped."""

    def __init__(self, folder: Path, **filters: Callable[..., Any]) -> None:
        self._environment = Environment(
            loader=FileSystemLoader(folder),
            undefined=StrictUndefined,
            autoescape=select_autoescape(["html.jinja"]),
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self._environment.filters.update(filters, comment=comment, string_literal=string_literal, shape=shape_text)

    def text(self, template: str, /, **values: object) -> str:
        return self._environment.get_template(f"{template}.jinja").render(values)

    def write(self, template: str, destination: Path, /, **values: object) -> None:
        destination.write_text(self.text(template, **values), encoding="utf-8", errors="replace")
