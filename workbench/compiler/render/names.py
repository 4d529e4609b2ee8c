"""Turning the user's names, which can be any text, into harmless pieces of C."""

import re

_LONGEST_IDENTIFIER = 48


def identifier(text: str) -> str:
    """Letters, digits and underscores. It needs a prefix: it can be a keyword or start with a digit."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[-_LONGEST_IDENTIFIER:].strip("_") or "unnamed"


def comment(text: str) -> str:
    """Text that stays inside a `//` or a `/* */` comment, on one line."""
    # A backslash or the trigraph ??/ would join the next line, and controls of text direction draw warnings.
    visible = "".join(c if c.isprintable() and c != "\\" else "_" for c in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", visible)


def string_literal(text: str) -> str:
    """A C string that holds `text` in UTF-8."""
    plain = set(range(0x20, 0x7F)) - set(b'"\\?')
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in encoded) + '"'
