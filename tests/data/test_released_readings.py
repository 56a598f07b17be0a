"""Data that the released version read, rightly or wrongly, in runs that it began."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import alphatune
from tests.data.consortium import hold, patients
from tests.data.test_reading import CLEAN, SAVINGS, saved
from tests.data.test_typed_data import scans
from tests.markets import outcome
from tests.release import released_source, run_released

PROGRAM = """
import json, pathlib, sys
from alphatune.member.data import open_holding
from alphatune.terms import Seat, TaskTerms

root = pathlib.Path(sys.argv[1])
for market in root.glob("*/market.toml"):
    alphatune.appraise(alphatune.Market.from_toml(market), market.parent / "begun", workers=1)
    alphatune.run(alphatune.Market.from_toml(market), market.parent / "finished", workers=1)
profiles = {p.name: open_holding("a", Seat(data=p), TaskTerms(), 0).profile for p in root.glob("sound/*")}
print(json.dumps({name: profile.model_dump(mode="json") for name, profile in profiles.items()}))
"""
ROWS = np.arange(60)
LABELS = ROWS % 2


def typed(path, seed):
    doses = [Decimal(12_345 + 1000 * int(row) + seed) / 1000 for row in ROWS % 7]
    codes = [None, *(10**17 + ROWS[1:] % 3)]
    pq.write_table(pa.table({"dose": doses, "text": ["1,5"] * 60, "code": codes, "label": LABELS}), path)


def ticks(path, seed):
    marks = {name: np.where((ROWS + seed) % every, "✓", "✗") for name, every in (("b", 2), ("c", 3))}
    pd.DataFrame({"a": 20 + ROWS, **marks, "label": LABELS}).to_csv(path, index=False)


def codes(path, seed):
    numbers = np.random.default_rng(seed).integers(10**5, 10**8, 50)
    grades = np.resize(np.float32([0.1, 0.7]), 100)
    frame = patients(100, seed, patient_nbr=np.tile(numbers, 2), ward_id=np.arange(100) % 4, grade=grades)
    frame.assign(drugs=[None, *[["a"]] * 99]).to_parquet(path)


def dim_images(path, seed):
    scans(path, np.random.default_rng(seed).integers(0, 900, (20, 4, 4), np.uint16))


MISREAD = {
    "typed": (typed, ".parquet", ""),
    "ticks": (ticks, ".csv", ""),
    "codes": (codes, ".parquet", 'categorical = "grade"'),
    "images": (dim_images, "", ""),
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The release's runs on data that it misread, and its profiles of data that it read well."""
    root = tmp_path_factory.mktemp("released")
    for name, (write, suffix, keys) in MISREAD.items():
        (root / name).mkdir()
        text = f'rounds = 2\n[task]\nmodel = "linear"\n{keys}\n[rules]\nreserve = "1"\n'
        for seed, member in enumerate("ab"):
            write(root / name / f"{member}{suffix}", seed)
            text += f'[members.{member}]\ndata = "{member}{suffix}"\nbid = "{10 * seed}"\n'
        (root / name / "market.toml").write_text(text)
    (sound := root / "sound").mkdir()
    for name, content in SAVINGS.items():
        saved(sound, content, name.replace("/", "") + ".csv")
    CLEAN.assign(share=np.float32(ROWS / 7), dose=[Decimal("1.25")] * 60).to_parquet(sound / "a.parquet")
    scans(sound / "deep", np.random.default_rng(0).integers(0, 2**16, (20, 8, 8), np.uint16))
    return root, json.loads(run_released(released_source(root), PROGRAM, root))


def test_data_that_the_release_read_correctly_keeps_its_profile(released):
    root, profiles = released
    assert len(profiles) > len(SAVINGS)
    assert {
        name: hold(root / "sound" / name).profile.model_dump(mode="json") for name in profiles
    } == profiles


@pytest.mark.parametrize("name", MISREAD)
def test_a_run_on_misread_data_ends_as_the_release_would_have_ended_it(name, released):
    folder = released[0] / name
    market = alphatune.Market.from_toml(folder / "market.toml")
    alphatune.run(market, folder / "begun", workers=1)
    assert outcome(folder / "begun")[1:] == outcome(folder / "finished")[1:]
    assert alphatune.load(folder / "begun").payments == alphatune.load(folder / "finished").payments
    corrected = alphatune.check(market).agreed.data_schema
    assert corrected.model_dump(mode="json") != json.loads((folder / "begun" / "schema.json").read_text())
