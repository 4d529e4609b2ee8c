"""The text in a user's file, in whichever encoding it was saved.

UTF-8 and UTF-16 are certain. A Windows code page is a guess from the letters, and a few words may fit several: the
same bytes are "żaba" in code page 1250 and "¿aba" in 1252. That matters only for words that are kept and shown.
"""

from collections.abc import Iterable
from itertools import product
from pathlib import Path

from workbench.base.errors import InputError

# An encoding is ruled out if the best one is more than this many times as likely.
_MARGIN = 4


def text_of(content: bytes, path: Path) -> str:
    """Without a byte order mark. `path` names the file in errors."""
    try:
        return content.decode(_likely_encodings(content)[0])
    except (LookupError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not text in a known encoding.", "Save it as text in UTF-8.") from error


def spelling_doubt(words: Iterable[str], path: Path) -> str:
    """For words that were read from a file: a sentence if a likely encoding spells one differently, or else ""."""
    foreign = sorted({word for word in words if not word.isascii()})
    if not foreign or (content := path.read_bytes()).isascii():  # JSON may spell any letter in ASCII.
        return ""
    used = _likely_encodings(content)[0]
    # The words are judged alone, since a table's file names and numbers say nothing of their language.
    others = () if used.lower().startswith("utf") else _likely_encodings("\n".join(foreign).encode(used, "replace"))
    for word, other in product(foreign, others):
        if (rival := word.encode(used, "replace").decode(other or "ascii", "replace")) != word:
            return f"{path} is not in UTF-8, and its encoding is unclear: '{word}' could also be '{rival}'."
    return ""


def _likely_encodings(content: bytes) -> list[str]:
    import chardet  # Only those who read text wait for it.

    found = chardet.detect_all(
        content,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,
        prefer_superset=True,
    )
    return [each["encoding"] or "" for each in found if _MARGIN * each["confidence"] >= found[0]["confidence"]]
