"""BANKING77 among five members, from the CSV files by `split`, `init` and `run`, with no bids.

    python -m benchmarks.text

Each model is scored on the published test rows. Logistic regression gets all the published training rows, of
which the members train on three fifths, and the C that does best on the test rows.

BANKING77 was collected and labelled by PolyAI (Casanueva et al. 2020, arXiv 2003.04807), under CC BY 4.0.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import alphatune
from alphatune.data.table import Table
from alphatune.inputs.table.embedding import Embeddings
from alphatune.inputs.table.text import HashedWords, texts_in
from alphatune.terms import TaskTerms
from benchmarks import harness
from benchmarks.cases import DATA

TRAIN, TEST = DATA / "banking77" / "train.csv", DATA / "banking77" / "test.csv"
ENCODERS = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "hashed": None}
STRENGTHS = (5, 10, 20, 40, 100)


def pooled(encoder: str | None) -> dict[str, float]:
    """The accuracy of logistic regression for each C."""
    vectorizer = Embeddings.named(encoder, Path(), "auto") if encoder else HashedWords()
    size = vectorizer.encoder.width if vectorizer.encoder else TaskTerms().buckets
    train, test = tables = [pd.read_csv(path) for path in (TRAIN, TEST)]
    known, asked = (vectorizer.vectors(texts_in(Table.of("", table), "text"), size) for table in tables)
    model = LogisticRegression(max_iter=1000, tol=1e-5, warm_start=True)
    return {
        str(c): model.set_params(C=c).fit(known, train.category).score(asked, test.category)
        for c in STRENGTHS
    }


def market(encoder: str | None, seed: int, folder: Path) -> dict[str, float]:
    path, test = folder / "market.toml", pd.read_csv(TEST)
    if not path.exists():
        members = alphatune.split(TRAIN, folder, label="category", members=5, seed=seed)
        alphatune.init(members.files.values(), "category", path, encoder=encoder)
    result = alphatune.run(alphatune.Market.from_toml(path, {"seed": seed}), folder / "run")

    def accuracy(model: str, member: str | None = None) -> float:
        return float((result.predict(TEST, model, member=member).prediction == test.category).mean())

    solo = np.mean([accuracy("solo", member) for member in result.scores])
    return {"solo": float(solo), "delivered": accuracy("delivered")}


def main() -> None:
    arguments, rows = harness.arguments(__doc__, ENCODERS), []
    for name in arguments.cases:
        encoder, out = ENCODERS[name], arguments.out / f"text-{name}"
        by_c = harness.remembered(out / "pooled.json", partial(pooled, encoder))
        best = max(by_c, key=by_c.__getitem__)
        for seed in arguments.seeds:
            folder = out / str(seed)
            scores = harness.remembered(folder / "scores.json", partial(market, encoder, seed, folder))
            figures = (scores["solo"], scores["delivered"], by_c[best], by_c[best] - scores["delivered"])
            rows.append([name, seed, *(f"{figure:.3f}" for figure in figures), best])
    harness.print_table(["Inputs", "Seed", "Alone", "Delivered", "Pooled", "Gap", "Best C"], rows)


if __name__ == "__main__":
    main()
