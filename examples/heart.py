"""Four hospitals' heart-disease records, read as published, over several seeds.

The data is UCI Heart Disease, collected by Andras Janosi, William Steinbrunn, Matthias Pfisterer and
Robert Detrano: https://archive.ics.uci.edu/dataset/45/heart+disease
"""

import argparse
from pathlib import Path
from statistics import mean

import alphatune

HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
COLUMNS = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"


def market(data: Path, seed: int) -> alphatune.Market:
    return alphatune.Market(
        seed=seed,
        task={
            "label": "num",
            "columns": COLUMNS.split(),
            "categorical": ["cp", "restecg", "slope", "thal"],
            "classes": {"healthy": [0], "disease": [1, 2, 3, 4]},
        },
        rules={"reserve": "100.00"},
        members={name: {"data": data / f"processed.{name}.data", "bid": "100.00"} for name in HOSPITALS},
    )


def main(data: Path, out: Path, seeds: int) -> dict[str, float]:
    results = [alphatune.run(market(data, seed), out / f"seed-{seed}") for seed in range(seeds)]
    print(f"{sum(sum(rows.values()) for rows in results[0].rows.values())} rows. Mean accuracy of the sites:")
    accuracy = {
        model: mean(result.scores[name][model]["accuracy"] for result in results for name in HOSPITALS)
        for model in ("solo", "fedavg", "delivered", "personal")
    }
    for model, value in accuracy.items():
        print(f"{model:>10}  {value:.3f}")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the four processed.*.data files")
    parser.add_argument("--out", type=Path, default=Path("out/heart"))
    parser.add_argument("--seeds", type=int, default=5, help="how many to run")
    main(**vars(parser.parse_args()))
