"""Census income with every default, split among employer sectors, one of which holds most of the rows.

The data is Adult, by Barry Becker and Ronny Kohavi (1996), doi:10.24432/C5XW20.
"""

import argparse
from pathlib import Path

import alphatune

COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)


def main(data: Path, out: Path) -> float:
    if not (out / "market.toml").exists():
        owners = alphatune.split(
            data, out / "members", label="income", by="column", column="workclass", columns=COLUMNS.split()
        )
        alphatune.init(owners.files.values(), "income", out / "market.toml")
    result = alphatune.run(alphatune.Market.from_toml(out / "market.toml"), out / "run", progress=True)
    rows = {name: result.rows[name]["test"] for name in result.members}
    pooled = sum(n * result.scores[name]["personal"]["accuracy"] for name, n in rows.items()) / sum(
        rows.values()
    )
    print(f"Pooled test accuracy of {len(rows)} owners: {pooled:.3f}")
    return pooled


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the file adult.data")
    parser.add_argument("--out", type=Path, default=Path("out/adult"))
    main(**vars(parser.parse_args()))
