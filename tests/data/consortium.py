"""Small members, and the steps that take them to an agreed schema."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from alphatune.coordinator.agreement import agree
from alphatune.errors import InputError
from alphatune.proposal.init import init
from alphatune.rows.member_data import open_data
from alphatune.terms import MemberConfig, TaskTerms

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the public data sets are not in ../shared/data"
)


def patients(rows=60, seed=0, **changes):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 80, rows),
            "income": (1000 + 8000 * random.random(rows)).round(2),
            "city": np.resize(["Zürich", "São Paulo", "Washington, DC"], rows),
            "label": np.resize(["no", "yes"], rows),
        }
    )
    return frame.assign(**changes)


def hold(source, name="a", seed=0, **task):
    return open_data(
        name,
        source if isinstance(source, MemberConfig) else MemberConfig(data=source),
        TaskTerms(**task),
        seed,
    )


def whole(source):
    """A member that trains on every row of the source, in order."""
    return MemberConfig(data=source, validation=source, test=source)


@dataclass
class Agreed:
    members: dict
    schema: object
    warnings: str

    @property
    def profiles(self):
        return {name: member_data.profile for name, member_data in self.members.items()}

    def rows(self, name="a", split="train"):
        return self.members[name].rows(self.schema, split)

    def inputs(self, name="a", split="train"):
        return self.rows(name, split).take(slice(None))


def agreed(*sources, **task):
    members = {name: hold(source, name, **task) for name, source in zip("abcdefgh", sources, strict=False)}
    agreement = agree({name: member_data.profile for name, member_data in members.items()}, TaskTerms(**task))
    return Agreed(members, agreement.schema, "\n".join(agreement.warnings))


def proposed(folder, tables, label="label", **options):
    """The keys of the market file that `init` writes for these frames, by file name."""
    for name, frame in tables.items():
        (folder / name).parent.mkdir(exist_ok=True)
        frame.to_csv(folder / name, index=False)
    out = init([folder / name for name in tables], label, folder / "deal" / "market.toml", **options)
    return tomllib.loads(out.read_text("utf-8"))


def refusal(*sources, **task):
    with pytest.raises(InputError) as refused:
        agreed(*sources, **task)
    return str(refused.value)
