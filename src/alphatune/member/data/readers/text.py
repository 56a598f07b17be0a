"""Turning a file's bytes into text."""

import re
from typing import IO

from bs4 import UnicodeDammit

from alphatune.errors import InputError
from alphatune.problems import gist


def decode(origin: str, file: IO[bytes], encoding: str | None) -> tuple[str, str | None]:
    """The text with plain line ends, and its encoding if that is an assumption."""
    try:
        if encoding:
            return _plain_lines(file.read().decode(encoding).removeprefix("\ufeff")), None
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{origin}: {gist(error)}. Check the member's `encoding`.") from None
    if not (content := file.read()):
        raise InputError(f"{origin}: it is empty.")
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text, found = decoded.unicode_markup or "", decoded.original_encoding or ""
    if not found.startswith(("utf-", "cp1252")) or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f"{origin}: it is not text in UTF-8. Save it so, or set the member's `encoding`.")
    return _plain_lines(text), None if found.startswith("utf-") else found


def _plain_lines(text: str) -> str:
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text
