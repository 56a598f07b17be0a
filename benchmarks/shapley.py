"""How far the sellers' shares are from their exact Shapley values for the buyer's test loss.

    python -m benchmarks.shapley

Every coalition of sellers, the empty one included, trains with the buyer on the defaults. The buyer alone
steers it, and then fine-tunes the result. A figure is the share of the sellers' pay that goes to other
sellers than Shapley's values would send it to. Both appraisals are paid by the earned rule.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import alphatune
from alphatune import torch_runtime
from alphatune.api.local_run import LocalRun, open_local
from alphatune.api.result import state_of
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.tuning.local_round import Roles
from alphatune.coordinator.tuning.steering import tune_round
from alphatune.learners.network import fine_tuning
from alphatune.mechanism import coalitions
from alphatune.records import phases
from benchmarks import cases, harness, pilots
from benchmarks.cases import Case


def four_sellers(seed: int) -> Case:
    """The small buyer with four of its sellers, which leaves 16 coalitions of 128."""
    case = cases.CASES["small-buyer"](seed)
    return replace(
        case, members={name: case.members[name] for name in ("buyer", "same", "all", "noisy", "flipped")}
    )


CASES: dict[str, Callable[[int], Case]] = {
    "sizes": partial(cases.sizes, cases.warped_digits),
    "label-noise": partial(cases.label_noise, cases.warped_digits),
    "dirichlet-5": partial(cases.dirichlet, cases.warped_digits, 5),
    "four-sellers": four_sellers,
}


def buyers_loss(local: LocalRun, buyer: str, sellers: Sequence[str]) -> float:
    context, state = local.context, None
    trainers = {name: context.rows[name] for name in sorted([buyer, *sellers])}
    roles = Roles(context.terms.members, trainers, {buyer: 1.0})
    for t in range(1, context.terms.rounds + 1):
        state = tune_round(context, Exchange(context.federation, phases.TUNE, t), state, t, roles).state
    learner = local.engine.members[buyer].learner
    with torch_runtime.repeatable(1):
        personal, test = (
            fine_tuning.fine_tune(learner.trainer(), learner.scorer(), state.model),
            learner.scorer("test"),
        )
        return test.score("loss", test.predict(personal.model))


def shapley_values(case: Case) -> dict[str, float]:
    """By how much each seller lowers the buyer's test loss."""
    contrasts = coalitions.shapley(coalitions.without(sorted(case.members), case.buyer))
    with open_local(case.market()) as local:
        loss = {each: buyers_loss(local, case.buyer, each) for each in coalitions.involved(contrasts)}
    return {
        name: -sum(weight * loss[each] for each, weight in own.items()) for name, own in contrasts.items()
    }


def probed(case: Case) -> dict[str, float]:
    market = case.market({"appraisal.method": "probe", "personal.enabled": False})
    with tempfile.TemporaryDirectory() as out:
        state = state_of(alphatune.appraise(market, out))
    return _earnings(case, pilots.shares(state.terms, state.appraisal))


def misplaced(earnings: dict[str, float], values: dict[str, float]) -> float:
    ours, exact = (np.maximum([each[name] for name in values], 0) for each in (earnings, values))
    return float(abs(ours / ours.sum() - exact / exact.sum()).sum() / 2)


def _earnings(case: Case, shares: np.ndarray) -> dict[str, float]:
    names = sorted(case.members)
    return dict(zip(names, (-shares[names.index(case.buyer)]).tolist(), strict=True))


def measure(case: Case, folder: Path) -> tuple[float, float]:
    values = harness.remembered(folder / "shapley.json", partial(shapley_values, case))
    in_run = _earnings(case, pilots.piloted(case, folder / "pilots.json").shares)
    probe = harness.remembered(folder / "probe-shares.json", partial(probed, case))
    return misplaced(in_run, values), misplaced(probe, values)


def main() -> None:
    args = harness.arguments(__doc__, CASES)
    found = {
        name: np.mean(
            [measure(CASES[name](seed), args.out / name / str(seed)) for seed in args.seeds], axis=0
        )
        for name in args.cases
    }
    found["mean"] = np.mean(list(found.values()), axis=0)
    rows = ([name, *(f"{share:.2f}" for share in pair)] for name, pair in found.items())
    harness.print_table(["Case", "`in-run`", "`probe`"], rows)


if __name__ == "__main__":
    main()
