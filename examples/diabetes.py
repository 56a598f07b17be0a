"""A regression on data frames: the course of diabetes, with the patients divided by age.

The data is from Efron, Hastie, Johnstone and Tibshirani (2004), and is bundled with scikit-learn.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_diabetes

import alphatune


def main(out: Path) -> dict[str, float]:
    patients = load_diabetes(as_frame=True, scaled=False).frame
    clinics = patients.groupby(pd.qcut(patients["age"], 3, labels=["young", "middle", "old"]), observed=True)
    market = alphatune.Market(
        task={"label": "target", "kind": "regression", "model": "linear"},
        rules={"reserve": "10"},
        members={name: {"data": rows} for name, rows in clinics},
    )
    result = alphatune.run(market, out, bids={"young": "30"})
    r2 = {name: scores["personal"]["r2"] for name, scores in result.scores.items()}
    print("R² on test rows, where predicting those rows' own mean scores 0:")
    for name, value in r2.items():
        print(f"{name:>8}  {value:.2f}")
    return r2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/diabetes"))
    main(**vars(parser.parse_args()))
