"""The paper's experiment in small: CIFAR-10 split by class among three members, each bidding 10 in turn.

The images were collected and labelled by Alex Krizhevsky, Vinod Nair, Geoffrey Hinton and their labellers.
"""

import argparse
from pathlib import Path

import alphatune


def main(data: Path, out: Path, preset: str, rows: int, side: int, rounds: int) -> None:
    if not (out / "members").exists():
        alphatune.split(data, out / "members", by="class", members=3, rows=rows)
    members = {path.stem: path for path in sorted((out / "members").iterdir())}
    market = alphatune.Market(
        preset=preset,
        rounds=rounds,
        task={"image_size": side},
        rules={"reserve": "0.01"},
        members=members,
    )
    appraisal = alphatune.appraise(market, out / preset / "appraisal", progress=True).directory
    auctions = {"equal": dict.fromkeys(members, 10)} | {name: {name: 10} for name in members}
    print(f"{'bids':10}", *(f"{name:>10}" for name in members), " (test accuracy)")
    for label, bids in auctions.items():
        result = alphatune.run(market, out / preset / label, bids, appraisal)
        shown = ":".join(str(bids.get(name, 0)) for name in members)
        print(f"{shown:10}", *(f"{result.scores[name]['delivered']['accuracy']:10.3f}" for name in members))
    print(f"{'alone':10}", *(f"{result.scores[name]['solo']['accuracy']:10.3f}" for name in members))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a Parquet file with the columns img and label")
    parser.add_argument("--out", type=Path, default=Path("out/cifar"))
    parser.add_argument("--preset", choices=["paper", "recommended"], default="paper")
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--side", type=int, default=16, help="of the images, which is 32 in full")
    parser.add_argument("--rounds", type=int, default=12)
    main(**vars(parser.parse_args()))
