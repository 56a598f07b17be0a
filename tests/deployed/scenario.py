"""One small market, written out so that it can be run here or by separate parties."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

import alphatune
from alphatune.records.files import slug
from tests.deployed.tripwire import MARKER
from tests.markets import blobs, outcome

NAMES = ("../up", "Zürich 医院", "clinic")
LEAN = "appraisal = { folds = 2 }\npersonal = { trees = false }"
"""These keys halve a market's time and leave out no phase, for tests of how its messages travel."""

_TERMS = """\
preset = "{preset}"
rounds = {rounds}
task = {{ label = "y", ignore = ["patient"], {model} }}
rules = {{ {rules} }}
training = {{ batch_size = 64, {training} }}
{more}
"""


@dataclass(frozen=True)
class Scenario:
    folder: Path
    preset: str = "recommended"
    rounds: int = 6
    names: tuple = NAMES
    model: str = 'model = "tests.deployed.tripwire:network"'
    training: str = "lr = [0.2, 0.05]"
    rules: str = 'reserve = "5"'
    more: str = ""
    asks: dict = field(default_factory=dict)

    def __post_init__(self):
        for index, name in enumerate(self.names):
            inputs, labels = blobs(index, 80 + 10 * index)
            table = pd.DataFrame(inputs.numpy(), columns=list("pqrs")).assign(y=labels.numpy())
            self.data(name).parent.mkdir(parents=True)
            table.assign(patient=[f"{MARKER}-{row}" for row in table.index]).to_csv(
                self.data(name), index=False
            )
        self.file.write_text(self.text(lambda name: {"data": str(self.data(name)), "bid": self.bids[name]}))

    @property
    def file(self):
        return self.folder / "market.toml"

    @property
    def bids(self):
        return dict.fromkeys(self.names, "0") | {self.names[0]: "100.00", self.names[1]: "7.01"}

    def home(self, name):
        return self.folder / MARKER / slug(name)

    def data(self, name):
        return self.home(name) / f"{MARKER}.csv"

    def text(self, table, first=0):
        """The market file, with the members listed from the `first`."""
        more = self.more + "\n" + ("tuning = { candidates = 5 }" if self.preset == "paper" else "")
        text = _TERMS.format(**vars(self) | {"more": more})
        for name in self.names[first:] + self.names[:first]:
            text += f'[members.{_quoted(name)}]\ndevice = "cpu"\n'
            keys = table(name) | ({"ask": self.asks[name]} if name in self.asks else {})
            text += "".join(f"{key} = {_quoted(value)}\n" for key, value in keys.items())
        return text

    def market(self):
        return alphatune.Market.from_toml(self.file)

    def plain_outcome(self):
        """What the local engine gives."""
        alphatune.run(self.market(), self.folder / "plain", workers=1)
        return outcome(self.folder / "plain")


def _quoted(text):
    return json.dumps(text, ensure_ascii=False)
