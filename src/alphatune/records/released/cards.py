"""The card of a model file in format 1, which both releases wrote."""

from typing import Any


def migrate_card(stored: dict[str, Any]) -> dict[str, Any]:
    """Today's card for a stored one. Edition 1 took any outputs for logits, and gave every class as text."""
    card = dict(stored)
    is_edition_2 = card.pop("edition", 1) == 2
    return card | {"format": 2, "reads_probabilities": is_edition_2, "types_classes": is_edition_2}
