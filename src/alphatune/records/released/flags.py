"""The flags of formats 1 and 2."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations
from statistics import median

import numpy as np

from alphatune.records.flags import Flag, FlagKind
from alphatune.records.released import impartial
from alphatune.records.released.ledger import stored_in
from alphatune.records.state import LedgerState

SCORE_FLAGS = frozenset({"as-good-alone", "no-gain"})
_LONGER, _SHORTER = math.log(1.13), math.log(1.5)
_LONGEST_UPDATE, _LEAST_NOVELTY, _TINY = 3.0, 0.3, 1e-9


def flags(state: LedgerState) -> list[Flag]:
    """The flags that a ledger supports so far. It need not be settled, only appraised."""
    return [Flag(kind=kind, member=member) for kind, member in _raised(state)]


def _raised(state: LedgerState) -> Iterator[tuple[FlagKind, str | None]]:
    terms, rounds = stored_in(state).terms, stored_in(state).rounds
    yield from _of_updates(state)
    yield from ((kind, None) for kind in _of_market(state))
    stretches = {n: own for n in terms.members if (own := [r.stretch[n] for r in rounds if n in r.stretch])}
    yield from (("treats-shadows-differently", name) for name in _suspects(stretches, _LONGER, _SHORTER))
    for k, name in enumerate(terms.members):
        yield from ((kind, name) for kind in _of_benefit(state, k))
        if name in state.assessments and not terms.personal.enabled:
            yield from _of_scores(state, name, "delivered", "fedavg", bool(state.bids[name]))
    for name in state.assessments if terms.personal.enabled else ():
        paid = state.cleared.transfers
        is_buyer = bool(state.bids[name]) if paid is None else name in paid
        yield from _of_scores(state, name, "personal", "unpaid", is_buyer)


def _of_updates(state: LedgerState) -> Iterator[tuple[FlagKind, str]]:
    terms, rounds = stored_in(state).terms, stored_in(state).rounds
    keys, capped = terms.training, stored_in(state).capped
    rows = {name: capped.get(name, state.agreed.rows[name].train) for name in terms.members}
    steps = {
        name: keys.steps[0] if keys.steps else keys.epochs[0] * math.ceil(count / keys.batch_size[0])
        for name, count in rows.items()
    }
    lengths = {name: [r.lengths[name] for r in rounds if r.lengths] for name in rows}
    for name in _scaling(lengths, steps, keys.lr[0] * terms.appraisal.lr_factor, _LONGEST_UPDATE):
        yield "scales-updates", name
    for name in rows:
        if (own := [r.novelty[name] for r in rounds if name in r.novelty]) and median(own) < _LEAST_NOVELTY:
            yield "replays-updates", name


def _of_market(state: LedgerState) -> Iterator[FlagKind]:
    benefit, error = state.appraisal.benefit, state.appraisal.error
    everyone = range(len(benefit))
    if stored_in(state).terms.appraisal.method == "first-order":
        yield "first-order"
    if all(benefit[i][k] < 0 for i, k in permutations(everyone, 2)):
        yield "all-benefit-negative"
    helped = [sum(benefit[i][k] for k in everyone if k != i) for i in everyone]
    variance = [sum(error[i][k] ** 2 for k in everyone if k != i) for i in everyone]
    if all(
        (helped[i] - helped[j]) ** 2 <= 9 * (variance[i] + variance[j]) for i, j in combinations(everyone, 2)
    ):
        yield "within-noise"


def _of_benefit(state: LedgerState, k: int) -> Iterator[FlagKind]:
    benefit, error = state.appraisal.benefit, state.appraisal.error
    others = [i for i in range(len(benefit)) if i != k]
    harmed = sum(impartial.shown_harmful(benefit[k][i], error[k][i]) for i in others)
    noise = 2 * math.hypot(*(error[k][i] for i in others))
    if 2 * harmed > len(others) and sum(benefit[k][i] for i in others) < -noise:
        yield "harmful"
    if impartial.is_within_noise(benefit, error, k):
        yield "not-helped"


def _of_scores(
    state: LedgerState, name: str, final: str, free: str, is_buyer: bool
) -> Iterator[tuple[FlagKind, str]]:
    own, keys = state.assessments[name], stored_in(state).terms.tuning

    def fails_to_beat(rival: str) -> bool:
        ours, theirs = (own.scores.get(model, {}).get(keys.metric) for model in (final, rival))
        error = own.gap_error(final, rival, keys.metric)
        if ours is None or theirs is None or error is None:
            return False
        return (ours - theirs if keys.maximizes else theirs - ours) <= 2 * error

    if fails_to_beat("solo"):
        yield "as-good-alone", name
    if is_buyer and fails_to_beat(free):
        yield "no-gain", name


def _suspects(stretches: Mapping[str, Sequence[float]], longer: float, shorter: float) -> list[str]:
    """The members who treat shadows differently, given each member's stretch in every round.

    A member is suspect if its usual stretch exceeds `longer`, over all rounds or over the first third, where
    extra training shows most. Shorter updates are often honest: a member pulls less hard on a shadow from
    which a member with conflicting data is absent. So a stretch is too short only if it is more than
    `shorter` below the other members', and only among four members or more.
    """
    usual = {name: median(rounds) for name, rounds in stretches.items()}
    level = min(0.0, median(usual.values())) if len(usual) >= 4 else -math.inf
    return [
        name
        for name, rounds in stretches.items()
        if max(usual[name], median(rounds[: max(3, len(rounds) // 3)])) > longer
        or usual[name] < level - shorter
    ]


def _scaling(
    lengths: Mapping[str, Sequence[float]], steps: Mapping[str, float], lr: float, most: float
) -> list[str]:
    """The members whose updates are usually over `most` times as long as the others' would be at their size.

    An update's drift grows with the steps until `lr` times their number reaches 1, and then with their root.
    Its noise always grows with their root. Of the two, the one that is kinder to the member is taken.
    """
    counts, by_round = np.array([steps[name] for name in lengths], float), np.array([*lengths.values()]).T
    drift = np.minimum(lr * counts, np.sqrt(lr * counts))

    def excess(i: int) -> float:
        at_its_size = by_round * np.maximum(drift[i] / drift, np.sqrt(counts[i] / counts))
        expected = np.median(np.delete(at_its_size, i, axis=1), axis=1)
        return float(np.median(by_round[:, i] / np.maximum(expected, _TINY)))

    return [name for i, name in enumerate(lengths) if by_round.size and excess(i) > most]
