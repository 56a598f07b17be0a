"""Setting text on a page so that it reads correctly and can still be searched for and copied."""

import re

from markupsafe import Markup, escape

_WHOLE_UNITS = re.compile(r"(?<!\S)\d{4,}(?=\.\d|$| [A-Z]{3}\b)")
_DIRECTION_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def spaced(text: str) -> Markup:
    """Part the thousands of each amount by a gap that the stylesheet draws, and not by a character."""

    def part(units: re.Match[str]) -> str:
        first, *rest = re.split(r"\B(?=(?:\d{3})+$)", units[0])
        return first + "".join(f'<span class="gap">{group}</span>' for group in rest)

    return Markup(_WHOLE_UNITS.sub(part, str(escape(text))))


def in_reading_order(page: str) -> str:
    """Spell out the controls by which a name could reverse the digits after it, as the terminal does."""
    return _DIRECTION_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], page)
