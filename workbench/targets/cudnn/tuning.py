"""The tuning results that a user's engines share. A line is a machine, a layer's shape, its kernel and a remark."""

from pathlib import Path

from workbench.base.files import shared_cache, write_atomically


def tuning_cache() -> Path:
    return shared_cache() / "cudnn" / "tuning.txt"


def remember_tuning(text: str) -> None:
    """Add an engine's lines. If two builds do so at once, one's shapes may be tuned again later."""
    path = tuning_cache()
    known = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    lines = {tuple(line.split("\t")[:2]): line for line in f"{known}\n{text}".splitlines() if line.count("\t") == 3}
    write_atomically(path, "".join(f"{lines[key]}\n" for key in sorted(lines)).encode())
