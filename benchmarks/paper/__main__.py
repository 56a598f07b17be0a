"""The paper's section 4 on CIFAR-10 split by class. Stop it at any time; the same command continues."""

import argparse
from itertools import chain, product
from pathlib import Path

import joblib
import pandas as pd

from benchmarks.harness import print_table
from benchmarks.paper import claims, figures
from benchmarks.paper.experiments import CLASSES, PRESETS, SIZES, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="all of CIFAR-10 at 32×32, for a GPU")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--jobs", type=int, default=joblib.cpu_count(), help="markets to run at once")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"), help="delete it to start afresh")
    args = parser.parse_args()
    size = "full" if args.full else "small"
    out = args.out / f"paper-{size}"
    markets = product(PRESETS, CLASSES, args.seeds)
    jobs = (joblib.delayed(measure)(SIZES[size], out, *market) for market in markets)
    rows = pd.DataFrame(chain.from_iterable(joblib.Parallel(args.jobs)(jobs)))
    rows.to_csv(out / "rows.csv", index=False)
    figures.draw(rows, out)
    for count, of_count in rows.groupby("members"):
        print(f"\n{count} members\n")
        by_preset = [claims.judge(of_count[of_count["preset"] == preset]) for preset in PRESETS]
        print_table(["Claim", *PRESETS], ([claim, *(c[claim] for c in by_preset)] for claim in by_preset[0]))
    print(f"\nThe figures and every row are in {out}")


if __name__ == "__main__":
    main()
