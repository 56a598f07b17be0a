"""Format 2, which records the rule's decision, so that a market can be read without its rule's code."""

from alphatune.records.formats import v1
from alphatune.records.formats.base import Format

FORMAT = Format(
    version=2,
    holds=lambda terms: True,
    flags=v1.flags,
    result_fields=v1.FORMAT.result_fields | {"trained", "took_part"},
    cost_fields=v1.FORMAT.cost_fields,
    records_clearing=True,
)
