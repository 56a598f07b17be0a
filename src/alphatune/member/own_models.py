"""The models that a member trains for itself and keeps. One that is lost or damaged is made again."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch

from alphatune.member.learner import Learner
from alphatune.protocol.model import Model
from alphatune.records import checksums
from alphatune.schema.decision import Decision


@dataclass(frozen=True)
class Made:
    model: Model | None
    """None if training diverged."""
    trained: int = 0
    scored: int = 0


def path_for(learner: Learner, folder: Path, stem: str, start: str = "") -> Path:
    """The name covers all that the model was made from, so that a stale one is never used."""
    made_from = [learner.terms.appraisal_binding(), learner.data.profile.fingerprint, learner.network.digest]
    digest = hashlib.sha256(json.dumps(made_from, sort_keys=True).encode())
    digest.update((learner.schema.model_dump_json() + start).encode())
    return folder / f"{stem}-{digest.hexdigest()[:16]}.safetensors"


def kept(learner: Learner, path: Path, make: Callable[[], Made], *, afresh: bool = False) -> Made:
    """The model at `path`, and the work that it took if it had to be made. An empty file is a divergence."""
    made = Made(None)
    if afresh or (content := checksums.read(path)) is None or not _is_whole(content):
        made = make()
        checksums.write(path, content := export(learner, made.model) if made.model else b"")
    return Made(learner.spec.restore(content) if content else None, made.trained, made.scored)


def export(learner: Learner, model: Model, decision: Decision | None = None) -> bytes:
    """The content of the model's file, which names its owner so that it is not shared unawares."""
    return learner.builder.export(learner.schema, model, decision, learner.name)


def _is_whole(content: bytes) -> bool:
    """A file of format 1 has no checksum, so that only its structure can show damage."""
    try:
        return not content or bool(safetensors.torch.load(content))
    except safetensors.SafetensorError:
        return False
