"""Asking the user, where the files leave a doubt. A question is an error that carries its possible answers."""

import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.base.errors import InputError, PortableError
from workbench.base.records import Record

_WHERE = "Answer on the Data page, or with one of these options of `workbench data`"


class Choice(Record):
    title: str
    # Keyword arguments of `Workspace.set_data`, to be added to those of the call that asked.
    settings: dict[str, Any]

    @property
    def flags(self) -> list[str]:
        """The same settings, as words for `workbench data`."""
        words = []
        for name, value in self.settings.items():
            flag = "--set" if name == "steps" else f"--{name.replace('_', '-')}"
            if isinstance(value, Mapping):
                words += [word for key, item in value.items() for word in (flag, f"{key}={item}")]
            elif value is True:
                words.append(flag)
            else:
                words += [flag, str(value)]
        return words

    def added_to(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        steps = {**settings.get("steps", {}), **self.settings.get("steps", {})}
        return {**settings, **self.settings} | ({"steps": steps} if steps else {})


class Question(InputError, PortableError):
    """`title` asks it in a line. `choices` has the likeliest answer first. `advice` is what else the user could do."""

    title: str = ""
    choices: tuple[Choice, ...] = ()
    advice: str = ""

    @classmethod
    def of(cls, title: str, problem: str, choices: Sequence[Choice], advice: str = "") -> "Question":
        """Its fix lists the choices as options that can be pasted into this system's shell."""
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        options = [join(choice.flags) for choice in choices]
        width = min(max(map(len, options)), 40)
        lines = [f"  {option:{width}}  # {choice.title}" for option, choice in zip(options, choices, strict=True)]
        question = cls(
            problem, "\n".join([f"{advice} {_WHERE}{', the likeliest first' * (len(lines) > 1)}:".strip(), *lines])
        )
        question.title, question.choices, question.advice = title, tuple(choices), advice
        return question
