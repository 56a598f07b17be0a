"""Helping with a name that is not known."""

import difflib
from collections.abc import Iterable


def suggestion(word: str, known: Iterable[str]) -> str:
    options = list(known)
    close = difflib.get_close_matches(word.lower(), options, n=1)
    return f'did you mean "{close[0]}"?' if close else f"the choices are {', '.join(options)}"
