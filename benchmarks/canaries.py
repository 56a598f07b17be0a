"""Detecting planted rows from one member's messages (after Steinke et al. 2023, arXiv 2305.08846).

    python -m benchmarks.canaries

Each canary is in the member's rows by the toss of a coin, and is the only row with a value in its own column.
The member gets every request that a market provides for, each with a model of zeros, so that no canary is
learnt. The canaries whose columns moved most are guessed to be in. None is guessed to be out, since a canary
among the test rows moves nothing either.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

import alphatune
from alphatune.api.local_run import open_accounts, open_local
from alphatune.coordinator.exchange import Exchange
from alphatune.protocol.messages import PilotGradient, ScoreForTuning, Train
from alphatune.records import phases
from benchmarks import harness

CASES = {"none": None, "1": 1, "3": 3, "8": 8}
ROUNDS, PILOTS, ORDINARY_ROWS = 8, 4, 200
LOUDNESS = 100.0
"""A canary's value, at which its gradient fills any clip."""


def market(present: np.ndarray, epsilon: float | None, seed: int, rounds: int) -> alphatune.Market:
    """An absent canary is a row of zeros, so that the number of rows says nothing."""
    count, generator = len(present), torch.Generator().manual_seed(seed)
    inputs = torch.zeros(count + ORDINARY_ROWS, count + 2)
    inputs[:count, :count] = torch.diag(LOUDNESS * torch.tensor(present))
    inputs[count:, count:] = torch.randn(ORDINARY_ROWS, 2, generator=generator)
    labels = (inputs[:, -1] >= 0).long()
    return alphatune.Market(
        seed=seed,
        rounds=rounds,
        members={"planted": {"data": (inputs, labels)}, "other": {"data": (inputs[count:], labels[count:])}},
        task={"model": "linear", "classes": {"0": 0, "1": 1}},
        rules={"reserve": 1},
        **({"privacy": {"epsilon": epsilon}} if epsilon else {}),
    )


def pulls(market: alphatune.Market, count: int) -> Iterator[np.ndarray]:
    """For each of the member's messages, how far it pulls each canary's column towards the canary's class."""
    with open_local(market) as local, tempfile.TemporaryDirectory() as folder:
        local.engine.turn_to(Path(folder), {})
        open_accounts(local.engine.members, Path(folder))
        initial = local.context.spec.initial
        zeros = initial.model_copy(update={"parameters": np.zeros_like(initial.parameters)})
        requests = [
            *(Train(model=zeros, pilot=pilot) for pilot in (None, *range(PILOTS))),
            *(PilotGradient(model=zeros, pilot=pilot) for pilot in range(PILOTS)),
            ScoreForTuning(model=zeros, gradient=True),
        ]
        for t in range(1, market.terms.rounds + 1):
            for _, sent in Exchange(local.engine, phases.TUNE, t).ask({"planted": dict(enumerate(requests))}):
                vector = sent.answer.update.delta if hasattr(sent.answer, "update") else -sent.answer.gradient
                weights = vector[:-2].reshape(2, -1)
                yield weights[1, :count] - weights[0, :count]


def measure(epsilon: float | None, seed: int, count: int = 1000, rounds: int = ROUNDS) -> dict[str, float]:
    """The AUC of detection, and a lower bound on ε at 95% confidence from a fifth of the canaries."""
    present = np.random.default_rng(seed).random(count) < 0.5
    scores = sum(
        pull / pull.std() for pull in pulls(market(present, epsilon, seed, rounds), count) if pull.any()
    )
    ranked, guesses = present[np.argsort(scores, kind="stable")], count // 5
    right = int(ranked[-guesses:].sum())
    # A guess is right with a chance of at most 1/(1 + exp(−ε)). Leaving out δ only raises the bound.
    chance = beta.ppf(0.05, right, guesses - right + 1)
    return {"auc": roc_auc_score(present, scores), "bound": max(0.0, float(np.log(chance / (1 - chance))))}


def main() -> None:
    given = harness.arguments(__doc__, CASES)

    def row(case: str) -> list[str]:
        runs = [measure(CASES[case], seed) for seed in given.seeds]
        return [
            case,
            f"{np.mean([run['auc'] for run in runs]):.2f}",
            f"{max(run['bound'] for run in runs):.2f}",
        ]

    harness.print_table(["ε", "AUC of detection", "Highest lower bound on ε"], map(row, given.cases))


if __name__ == "__main__":
    main()
