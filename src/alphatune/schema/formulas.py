"""Telling text that a spreadsheet would run from text that merely starts with a sign, such as `+ve`."""

import re

_SIGN = "[-+=@－＋＝＠]"
_CALL = r"[^\W\d][\d.]{0,9}\s*\(|[|!\[{\"']"
"""The end of a function's name and its bracket, or a mark of a link to a program, a sheet or a file."""
_FORMULA = rf"\s*(?:[=＝](?![=<>]|\s*$)|{_SIGN}(?:[\d. ]+[+*^&][\d.+*^&/() -]+$|.*?(?:{_CALL})))"
_STARTS = re.compile(rf"(?:^|(?<=[;\t\r\n]))(?={_FORMULA})", re.DOTALL)
"""Where a semicolon or a tab is the usual separator, a spreadsheet starts a new cell after it."""


def could_run(text: str) -> bool:
    """Whether a spreadsheet that opens the text in a CSV file could do a sum, call a function or link."""
    return _STARTS.search(text) is not None


def disarmed(text: str) -> str:
    """The text with an apostrophe before each formula, which makes a spreadsheet take that for text."""
    return _STARTS.sub("'", text)
