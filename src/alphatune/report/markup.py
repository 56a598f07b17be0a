"""Setting text on a page so that it reads correctly and can still be searched for and copied."""

import re

from markupsafe import Markup, escape

from alphatune.report.notation import visible

_WHOLE_UNITS = re.compile(r"(?<!\S)\d{4,}(?=\.\d|$| [A-Z]{3}\b)")


def spaced(text: str) -> Markup:
    """Part the thousands of each amount by a gap that the stylesheet draws, and not by a character."""

    def part(units: re.Match[str]) -> str:
        first, *rest = re.split(r"\B(?=(?:\d{3})+$)", units[0])
        return first + "".join(f'<span class="gap">{group}</span>' for group in rest)

    return Markup(_WHOLE_UNITS.sub(part, str(escape(visible(text)))))


def shown(value: object) -> object:
    """What a template prints for a value. All text that is not yet markup has its controls spelt out."""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
