"""What private columns add to a member's final model: `python -m benchmarks.private_columns`.

Every member of a real table declares the same columns private, so the shared model lacks them. Each figure is
a loss over all members' test rows, as a multiple of that of their final models without those columns.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import alphatune
from alphatune.api.local_run import open_local
from alphatune.records import files
from benchmarks import harness
from benchmarks.forecast_tables import CALIBRATING, REPORTED

PRIVATE = {
    "credit": ["Records", "Job"],
    "computers": ["ram", "speed"],
    "mortgages": ["chist", "phist", "insurance"],
    "deaths": ["kappa", "lambda", "flc.grp"],
    "smokers": ["hispanic"],
}
"""The last column says little, and shows what a useless one costs."""


def market(name: str, seed: int) -> alphatune.Market:
    case = (CALIBRATING | REPORTED)[name](seed)
    return case.market({f"members.{member}.private": PRIVATE[name] for member in case.members})


def losses(name: str, seed: int) -> list[float]:
    """The losses of the final models without the columns, and of the own and the final models with them."""
    with tempfile.TemporaryDirectory() as folder:
        result = alphatune.run(market(name, seed), Path(folder) / "run", workers=1)
        with open_local(market(name, seed), 1, result.directory) as local:
            by_member = []
            for member, own in local.engine.members.items():
                content = (files.home_of(result.directory, member) / files.PERSONAL).read_bytes()
                test, scores = own.learner.scorer("test"), result.scores[member]
                without = test.score("loss", test.predict(local.context.spec.restore(content)))
                by_member.append([without, scores["solo"]["loss"], scores["personal"]["loss"]])
    return np.average(by_member, axis=0, weights=[rows["test"] for rows in result.rows.values()]).tolist()


def main() -> None:
    given, rows = harness.arguments(__doc__, PRIVATE), []
    for name in given.cases:
        paths = {seed: given.out / "private-columns" / f"{name}-{seed}.json" for seed in given.seeds}
        found = np.array(
            [harness.remembered(path, partial(losses, name, seed)) for seed, path in paths.items()]
        )
        rows.append(
            [
                name,
                ", ".join(PRIVATE[name]),
                *(f"{each:.3f}" for each in (found[:, 1:] / found[:, :1]).mean(axis=0)),
            ]
        )
    harness.print_table(["Table", "Private columns", "Own model, with them", "Final model, with them"], rows)


if __name__ == "__main__":
    main()
