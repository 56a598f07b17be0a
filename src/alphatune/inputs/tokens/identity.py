"""The part by which passages are told apart, which is their tokens."""

from alphatune.data.identity import Part, digests_of
from alphatune.inputs.tokens.reading import Tokens


def parts(inputs: Tokens) -> list[Part]:
    return [Part(digests_of(row.astype("<i4").tobytes() for row in inputs.passages.rows))]
