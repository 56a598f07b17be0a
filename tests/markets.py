"""Small markets, and ways to run and inspect them."""

import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

import alphatune
from alphatune import cli
from alphatune.engines.local import LocalFederation
from alphatune.protocol.federation import MembersAbsent, Silence
from alphatune.records.store import read_state

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(
    not SHARED.is_dir(), reason="../shared/data is not beside this checkout"
)

LEAN = {"appraisal.folds": 2, "personal.enabled": False}
"""These keys save a third of a market's time, for a test that is about neither personal models nor errors."""


def blobs(seed, rows=60, classes=(0, 1, 2), relabel=0, shift=0.0):
    """Overlapping clouds of points in four dimensions, one for each class."""
    rng = np.random.default_rng(seed)
    labels = np.resize(classes, rows)
    inputs = rng.normal(size=(rows, 4)) + 2 * np.eye(4)[labels] + shift
    return torch.tensor(inputs, dtype=torch.float32), torch.tensor((labels + relabel) % 3)


def pictures(seed, rows, side):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(rows, 3, side, side, generator=generator), torch.arange(rows) % 3


def member_data(seed, rows=48, held_out=30, **kind):
    """One member's training, validation and test rows, under the keys that a market gives them."""
    sizes = {"data": rows, "validation": held_out, "test": held_out}
    return {key: blobs([seed, i], size, **kind) for i, (key, size) in enumerate(sizes.items())}


def market(overrides=None, members=None):
    """Four members, of whom `a` is small and bids. `overrides` are dotted keys."""
    members = members or {
        "a": member_data(0, 12) | {"bid": "100"},
        "b": member_data(1),
        "c": member_data(2, 64),
        "d": member_data(3),
    }
    keys = {"rounds": 4, "task": {"model": "linear"}, "rules": {"reserve": "5"}, "training": {"lr": 0.2}}
    return alphatune.Market(members=members, **keys).replace(overrides or {})


def pair(overrides=None):
    """Two members for two rounds, which takes under half the time of `market`."""
    members = {"a": member_data(0, 12) | {"bid": "100"}, "b": member_data(1)}
    return market({"rounds": 2} | (overrides or {}), members)


def market_file(folder, text="", members="abc"):
    """Like `market`, as CSV files and a market file. `text` goes in at the top."""
    text += '\nrounds = 4\n[task]\nlabel = "y"\nmodel = "linear"\n[rules]\nreserve = "5"\n'
    for index, name in enumerate(members):
        inputs, labels = blobs(index, 90)
        pd.DataFrame(inputs.numpy(), columns=list("pqrs")).assign(y=labels.numpy()).to_csv(
            folder / f"{name}.csv", index=False
        )
        text += f'[members.{name}]\ndata = "{name}.csv"\nbid = "{0 if index else 100}"\n'
    (folder / "market.toml").write_text(text)
    return folder / "market.toml"


def outcome(folder):
    """What two runs of one market share: the models, and the result less the salted ledger's hash."""
    result = alphatune.load(folder).model_dump(exclude={"ledger_hash"})
    return result, (folder / "model.safetensors").read_bytes(), (folder / "fedavg.safetensors").read_bytes()


class _Appraised(Exception):
    """This stops a run that has measured benefit."""


def appraised(the_market, folder):
    """The ledger's state once benefit is measured, which spares the time of solo models and previews."""

    def stop(phase, *_):
        if phase == "solo":
            raise _Appraised

    with pytest.raises(_Appraised):
        alphatune.appraise(the_market, folder, progress=stop)
    return read_state(folder)


@contextmanager
def losing(absent, asked=None):
    """Within this, a market in one process loses members for good.

    `absent` gives each one's phase and round, and perhaps the kind of request, from which it is silent. As in
    a deployed market the others still answer, and their tasks are added to `asked`.
    """
    ask, gone = LocalFederation.ask, set()

    def is_silent(task):
        phase, t, *kind = absent.get(task.key.member, ("", 0))
        if (phase, t) == (task.key.phase, task.key.round) and kind in ([], [task.request.kind]):
            gone.add(task.key.member)
        return task.key.member in gone

    def without_them(self, tasks):
        silent = {task.key.member for task in tasks if is_silent(task)}
        answered = [task for task in tasks if task.key.member not in silent]
        replies = list(ask(self, answered))
        if asked is not None:
            asked.extend(answered)
        if silent:
            waited = (14 if tasks[0].key.phase == "commit" else 1) * 86_400
            raise MembersAbsent(dict.fromkeys(silent, Silence(cause="away", waited=waited)))
        return iter(replies)

    with mock.patch.object(LocalFederation, "ask", without_them):
        yield


def run_without(the_market, folder, absent, asked=None, **options):
    """The result of a market that loses members, such as `{"c": ("tune", 3)}`; see `losing`."""
    with losing(absent, asked):
        return alphatune.run(the_market, folder, workers=1, **options)


def ledger_state(result):
    return read_state(result.directory)


def flagged(result, kind):
    return [flag["member"] for flag in result.flags if flag["kind"] == kind]


def command(capsys, *args):
    """Run the command line in this process: its exit status, standard output and standard error."""
    with pytest.raises(SystemExit) as stop, mock.patch.object(sys, "argv", ["alphatune"]):
        cli.main([str(arg) for arg in args])
    return stop.value.code, *capsys.readouterr()
