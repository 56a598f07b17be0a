"""How a member or the operator is named on legal documents."""

from typing import Annotated

from pydantic import AfterValidator

from alphatune.frozen import Frozen, unless_default
from alphatune.terms.values import LONGEST_LINE, OneLine, Text, is_one_line

OPERATOR = "the operator"
"""What the payment files call the payee of a fee."""
_MOST_LINES = 8


def _few_lines(address: str) -> str:
    lines = [line.strip() for line in address.splitlines() if line.strip()]
    if not (0 < len(lines) <= _MOST_LINES and all(is_one_line(line, LONGEST_LINE) for line in lines)):
        raise ValueError(f"should be 1 to {_MOST_LINES} lines of up to {LONGEST_LINE} printable characters")
    return "\n".join(lines)


class Party(Frozen):
    """These details are public, and become part of the terms."""

    legal_name: OneLine | None = unless_default(None)
    address: Annotated[Text, AfterValidator(_few_lines)] | None = unless_default(None)
    tax_id: OneLine | None = unless_default(None)

    @property
    def stated(self) -> dict[str, str]:
        return {key: value for key in Party.model_fields if (value := getattr(self, key))}
