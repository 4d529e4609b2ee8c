"""The text in a user's file, in whichever encoding it was saved.

UTF-8 and UTF-16 are certain. A Windows code page is a guess from the letters, and a few words may fit several: the
same bytes are "żaba" in code page 1250 and "¿aba" in 1252. That matters only for words that are kept and shown.
"""

from collections.abc import Iterable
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


def check_spelling(words: Iterable[str], path: Path) -> None:
    """Refuse words that were read from a file, if another of its likely encodings would spell them differently."""
    if not (foreign := sorted({word for word in words if not word.isascii()})):
        return
    best, *others = _likely_encodings(path.read_bytes())
    for word, other in ((word, other) for word in foreign for other in others):
        if (rival := word.encode(best).decode(other, "replace")) != word:
            raise InputError(
                f"{path} is not in UTF-8, and its letters do not show which encoding it is in: '{word}' could also "
                f"be '{rival}'.",
                "Save it in UTF-8. Excel calls that CSV UTF-8.",
            )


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
