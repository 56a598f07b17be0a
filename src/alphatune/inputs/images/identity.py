"""The part by which images are told apart."""

from alphatune.data.identity import Part, digests_of
from alphatune.inputs.images.reading import Images


def parts(inputs: Images) -> list[Part]:
    return [Part(digests_of(inputs.signatures))]
