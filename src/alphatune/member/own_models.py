"""The models that a member trains for itself and keeps in its folder. One that is lost is made again."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from alphatune.member.learner import Learner
from alphatune.protocol.model import Model
from alphatune.records.files import write_atomically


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
    if afresh or not path.exists():
        made = make()
        write_atomically(path, learner.spec.export(made.model) if made.model else b"")
    content = path.read_bytes()
    return Made(learner.spec.restore(content) if content else None, made.trained, made.scored)
