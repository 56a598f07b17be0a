"""How near a market's models come to LightGBM on pooled rows: `python -m benchmarks.trees`.

LightGBM trains on the very rows that the market trains on, chooses among ten settings and its number of trees
on their validation rows, and is scored by the market's own loss. Each figure is the loss over all members'
test rows, as a multiple of LightGBM's. Nobody bids.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

import alphatune
from alphatune.api.local_run import open_local
from alphatune.learners.network.fine_tuning import choose
from alphatune.protocol.forest import network_of
from alphatune.records import files, phases
from alphatune.records.store import read_state
from alphatune.schema import Schema
from alphatune.tasks.regression.links import link_of
from alphatune.tasks.scores import scores_of
from benchmarks import harness, rivals, tables
from benchmarks.cases import Case

MODELS = ("solo", "delivered", "personal")
_OTHERS = (
    tables.credit,
    tables.cells,
    tables.diamonds,
    tables.deliveries,
    tables.wages,
    tables.deaths,
    tables.costs,
)
TABLES = tables.TABLES | {table.__name__: table for table in _OTHERS}
"""The trees' defaults were chosen on the first six and on `diamonds`."""


def lightgbm_loss(case: Case) -> float:
    import lightgbm

    schema, members = rivals.splits_of(case)
    train, validation, test = (
        rivals.joined([own[split] for own in members.values()]) for split in ("train", "validation", "test")
    )
    objective = _objective(schema)
    known, held = (
        lightgbm.Dataset(inputs, targets, weight=weights, params={"feature_pre_filter": False, "verbose": -1})
        for inputs, targets, weights in (rivals.with_weights(schema, split) for split in (train, validation))
    )
    fits = []
    for leaves, fewest in product((4, 8, 16, 31, 63), (5, 20)):
        settings = {"num_leaves": leaves, "min_data_in_leaf": fewest, "learning_rate": 0.05, "lambda_l2": 1.0}
        settings |= {"feature_fraction": 0.6, "bagging_fraction": 0.8, "bagging_freq": 1, "seed": case.seed}
        settings |= {"num_threads": 1, "verbose": -1, **objective}
        stop = lightgbm.early_stopping(30, verbose=False)
        fits.append(lightgbm.train(settings, known, 1500, valid_sets=[held], callbacks=[stop]))

    def loss(split: rivals.Split, model: Any) -> float:
        inputs, targets, weights = rivals.with_weights(schema, split)
        raw = model.predict(inputs, raw_score=True, num_threads=1).reshape(len(inputs), -1)
        raw = link_of(schema).outputs_for(np.exp(raw)) if schema.has_log_link else raw
        outputs = np.hstack([0 * raw, raw]) if len(schema.classes) == 2 else raw
        by_row = scores_of(schema).loss(torch.tensor(outputs), torch.tensor(targets), "none")
        return float(np.average(by_row, weights=weights))

    return loss(test, min(fits, key=partial(loss, validation)))


def _objective(schema: Schema) -> dict[str, Any]:
    if len(schema.classes) > 2:
        return {"objective": "multiclass", "num_class": len(schema.classes)}
    if schema.has_log_link:
        return {"objective": schema.distribution}
    return {"objective": "binary" if schema.classes else "regression"}


def without_trees(case: Case, run: Path) -> list[float]:
    """The test losses that `personal.trees = false` gives. Trees change no network, so this run's serve."""
    with open_local(case.market(), 1, run) as local:
        spec, members = local.context.spec, local.engine.members
    stems, losses = {"solo": "solo", "fedavg": "tuned-fedavg", "delivered": "tuned-delivered"}, []
    for name, member in members.items():
        networks = {
            origin: network_of(spec.restore(path.read_bytes()))
            for origin, stem in stems.items()
            for path in files.home_of(run, name).glob(f"{stem}-*.safetensors")
        }
        best, test = networks[choose(member.learner.scorer(), networks)], member.learner.scorer("test")
        losses.append(test.score("loss", test.predict(best)))
    return losses


def boosting_clock() -> tuple[list[float], Callable[..., None]]:
    """A list, and a function for `progress` that adds the CPU time to it at each news of boosting."""
    clock = list[float]()
    return clock, lambda phase, *_: clock.extend([time.process_time()] * (phase == phases.BOOST.name))


def market_figures(case: Case) -> dict[str, Any]:
    """Each model's test loss, the CPU seconds of the market and of its boosting, and what boosting moved."""
    began, (clock, note) = time.process_time(), boosting_clock()
    with tempfile.TemporaryDirectory() as folder:
        result = alphatune.run(case.market(), Path(folder) / "run", workers=1, progress=note)
        seconds, state = time.process_time() - began, read_state(result.directory)
        plain = without_trees(case, result.directory)
    rows, work = [result.rows[name]["test"] for name in result.members], state.work.get(phases.BOOST.name, [])
    by_member = {model: [result.scores[name][model]["loss"] for name in result.members] for model in MODELS}
    by_member["without trees"] = plain
    return {
        **{model: np.average(losses, weights=rows) for model, losses in by_member.items()},
        "by member": by_member,
        "seconds": seconds,
        "boosting seconds": clock[-1] - clock[0] if clock else 0.0,
        "rounds": len(work),
        "received": sum(each.received for each in work),
    }


def row(name: str, seeds: Sequence[int], out: Path) -> list[float]:
    figures = []
    for seed in seeds:
        case, folder = TABLES[name](seed), out / "trees" / f"{name}-{seed}"
        rival = harness.remembered(folder / "lightgbm.json", partial(lightgbm_loss, case))
        run = harness.remembered(folder / "market.json", partial(market_figures, case))
        losses = [run[model] for model in ("without trees", *MODELS)]
        share = run["boosting seconds"] / (run["seconds"] - run["boosting seconds"])
        figures.append([*np.divide(losses, rival), share, run["rounds"], run["received"] / 1e6])
    return np.mean(figures, axis=0).tolist()


def main() -> None:
    given = harness.arguments(__doc__, TABLES)
    rows = {name: row(name, given.seeds, given.out) for name in given.cases}
    rows["mean"] = np.mean([*rows.values()], axis=0).tolist()
    header = [
        "Table",
        "Personal, no trees",
        "Solo",
        "Delivered",
        "Personal",
        "Time added",
        "Rounds",
        "MB of sums",
    ]
    forms = [".3f"] * 4 + [".0%", ".1f", ".0f"]
    harness.print_table(header, ([name, *map(format, figures, forms)] for name, figures in rows.items()))


if __name__ == "__main__":
    main()
