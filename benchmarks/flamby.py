"""FLamby's Fed-Heart-Disease recipe, with its scaling for each site and with our shared scaling."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from statistics import mean, stdev
from typing import Any

import pandas as pd
import torch
from sklearn.model_selection import train_test_split

import alphatune
from benchmarks.cases import DATA
from benchmarks.harness import print_table
from examples.heart import COLUMNS, HOSPITALS


def sites() -> dict[str, pd.DataFrame]:
    """The 740 rows that are complete without `slope`, `ca` and `thal`."""
    paths = {name: DATA / "heart_disease" / f"processed.{name}.data" for name in HOSPITALS}
    table = pd.concat(
        {name: pd.read_csv(p, names=COLUMNS.split(), na_values="?") for name, p in paths.items()}
    )
    table = table.drop(columns=["slope", "ca", "thal"]).dropna()
    table = pd.get_dummies(table, columns=["cp", "restecg"], drop_first=True, dtype=float)
    table["num"] = (table["num"] > 0).astype(int)
    return {name: table.loc[name] for name in HOSPITALS}


def member(site: pd.DataFrame, seed: int, shared: bool) -> dict[str, Any]:
    """A market needs validation rows, and takes a quarter of the recipe's training rows for them."""
    train, test = train_test_split(site, train_size=0.66, random_state=seed)
    if shared:
        return {"data": train, "test": test}
    centre, scale = train.drop(columns="num").mean(), train.drop(columns="num").std().replace(0, 1)

    def standardised(rows: pd.DataFrame) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = (rows.drop(columns="num") - centre) / scale
        return torch.tensor(inputs.to_numpy()).float(), torch.tensor(rows["num"].to_numpy())

    return {"data": standardised(train), "test": standardised(test)}


def run(seed: int, shared: bool, bid: int) -> alphatune.Result:
    members = {name: member(site, seed, shared) | {"bid": bid} for name, site in sites().items()}
    keys = {
        "task": {"label": "num", "model": "linear"},
        "rules": {"reserve": "100"},
        "personal": {"trees": False},
    }
    with tempfile.TemporaryDirectory() as out:
        return alphatune.run(alphatune.Market(seed=seed, members=members, **keys), out)


def accuracy(results: Sequence[alphatune.Result], model: str) -> list[str]:
    table = [[result.scores[name][model]["accuracy"] for name in HOSPITALS] for result in results]
    by_site, by_seed = map(mean, zip(*table, strict=True)), list(map(mean, table))
    return [*map("{:.3f}".format, by_site), f"{mean(by_seed):.3f} ± {stdev(by_seed):.3f}"]


def measure(seeds: Sequence[int]) -> Iterator[list[str]]:
    """Large equal bids give each site influence by what it spends, and not by what its rows bring."""
    for scaling in ("each site", "shared"):
        unbid, equal = ([run(seed, scaling == "shared", bid) for seed in seeds] for bid in (0, 10_000))
        yield [scaling, "solo", *accuracy(equal, "solo")]
        yield [scaling, "FedAvg", *accuracy(equal, "fedavg")]
        yield [scaling, "delivered, no bids", *accuracy(unbid, "delivered")]
        yield [scaling, "delivered, equal bids", *accuracy(equal, "delivered")]
        yield [scaling, "personal, no bids", *accuracy(unbid, "personal")]
        yield [scaling, "personal, equal bids", *accuracy(equal, "personal")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(42, 47))
    print_table(["Scaling", "Model", *HOSPITALS, "Mean of sites"], measure(parser.parse_args().seeds))
