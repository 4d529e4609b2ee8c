"""Taking the code that a bundle never uses out of it.

Targets and forms copy whole folders of kernels and scripts. What stays is what can be reached from the bundle's entry
points, through `#include`, the files that CMake names, Python's relative imports and `run.py`'s `own_module`.

Python has no `#if`, so a script marks an import that only some networks come to with `# Only for: boxes`. The word is
the kind of the network's answers, `pictures` for one that takes them, or `state` for one that keeps any.
"""

import ast
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from workbench.bundle.draft import Draft
from workbench.compiler.render.includes import included_by
from workbench.network.traversal import reachable

_C = (".h", ".cuh", ".c", ".cu", ".cpp")
_CODE = (*_C, ".py", ".cmake")
_ONLY_FOR = re.compile(r"# Only for: (\w+)$")


def remove_unused(draft: Draft) -> str:
    """As the other steps of a form, it gives its section of the README, which is empty."""
    state = ["state"] * bool(draft.facts.state)
    remove_unreached(draft.folder, {draft.answers.kind, *["pictures"] * bool(draft.facts.preprocessing), *state})
    return ""


def remove_unreached(folder: Path, features: Collection[str]) -> None:
    files = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    code = {file for file in files if file.endswith(_CODE)}

    def used_by(file: str) -> Collection[str]:
        if file.endswith(_C):
            return included_by(folder, file)
        if file.endswith(".py"):
            return code & {f"{module}.py" for module in _imported_by(folder / file, features)}
        return code & set(re.findall(r"\w[\w./-]*", (folder / file).read_text("utf-8")))

    starts = [
        file for file in files if file in ("run.py", "CMakeLists.txt") or re.fullmatch(r"__\w+__\.py|\w+\.m", file)
    ]
    for file in code.difference(reachable(starts, used_by)):
        (folder / file).unlink()
    for inner in sorted((path for path in folder.rglob("*") if path.is_dir()), reverse=True):
        if not any(inner.iterdir()):
            inner.rmdir()


def _imported_by(script: Path, features: Collection[str]) -> Iterator[str]:
    text = script.read_text("utf-8")
    lines, waiting = text.split("\n"), list[ast.AST]([ast.parse(text)])
    while waiting:
        match node := waiting.pop():
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                waiting += node.orelse
            case (
                ast.ImportFrom(level=1, module=str(module))
                | ast.Call(func=ast.Name(id="own_module"), args=[ast.Constant(value=str(module))])
            ):
                if (condition := _ONLY_FOR.search(lines[node.lineno - 1])) is None or condition[1] in features:
                    yield module
            case ast.ImportFrom(level=1):
                yield from (name.name for name in node.names)
            case _:
                waiting += ast.iter_child_nodes(node)
