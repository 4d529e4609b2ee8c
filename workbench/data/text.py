"""The text in a user's file, in whichever encoding it was saved."""

from pathlib import Path

from workbench.base.errors import InputError


def text_of(content: bytes, path: Path) -> str:
    """Without a byte order mark. `path` names the file in errors."""
    import chardet  # Only those who read text wait for it.

    encoding = chardet.detect(
        content, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(content) + 1, prefer_superset=True
    )["encoding"]
    try:
        return content.decode(encoding or "")
    except (LookupError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not text in a known encoding.", "Save it as text in UTF-8.") from error
