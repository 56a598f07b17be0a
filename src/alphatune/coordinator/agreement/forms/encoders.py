"""Seeing that all members embed their text with the same encoder."""

from collections import Counter
from collections.abc import Iterator

from alphatune.coordinator.agreement.base import Profiles
from alphatune.problems import Problems, by_member, listed
from alphatune.schema import Profile, Schema, TextEncoder


def agree_encoder(profiles: Profiles, problems: Problems) -> TextEncoder | None:
    """The encoder that most members hold. Those who hold another are named."""
    held = {member: profile.encoder for member, profile in sorted(profiles.items())}
    usual = Counter(held.values()).most_common(1)[0][0]
    if differing := [member for member, encoder in held.items() if encoder != usual]:
        digests = by_member({member: encoder_digest(encoder) for member, encoder in held.items()})
        problems.add(
            f"task.encoder: the weights, tokenizer or settings at {listed(differing)} differ from the "
            f"others'. The digest is {digests}. Give every member a copy of the same folder, or download "
            "the model again."
        )
    return usual


def encoder_mismatches(profile: Profile, schema: Schema) -> Iterator[str]:
    if schema.encoder and not profile.encoder:
        yield f"the pinned schema needs the encoder {schema.encoder.name!r}, which `task.encoder` must name"
    elif not schema.has_encoder_of(profile):
        yield (
            f"the digest of its encoder is {encoder_digest(profile.encoder)}, and that of the pinned "
            f"schema's is {encoder_digest(schema.encoder)}"
        )


def encoder_digest(encoder: TextEncoder | None) -> str:
    return encoder.digest[:12] if encoder else "none"
