"""A reply that does not fit its task stops the run, names its sender, and reaches no ledger."""

import numpy as np
import pytest

import alphatune
from alphatune.protocol.messages import Benefit, Evaluation, Gradient, Trained
from alphatune.records.store import read_state
from benchmarks import cheats
from tests.markets import pair


def editing(kind, change):
    def edit(_, answer):
        return answer.model_copy(update=change(answer)) if isinstance(answer, kind) else answer

    return cheats.editing_answers("b", edit)


def with_delta(change):
    return editing(
        Trained, lambda a: {"update": a.update.model_copy(update={"delta": change(a.update.delta)})}
    )


def with_report(change):
    return editing(Benefit, lambda a: {"benefit": change(a.benefit), "error": change(a.error)})


def with_replies(change):
    return cheats.wrapping(lambda inner, tasks: iter(change(list(inner.ask(tasks)))))


def for_round_2(reply):
    return reply.model_copy(update={"key": reply.key.model_copy(update={"round": 2})})


SHAPES, COVER, MISSING = "of b .*shapes and types", "of b .*cover exactly", "missing, or is for another"
CASES = {
    "a short update": (with_delta(lambda delta: delta[:-1]), SHAPES),
    "an update that would broadcast": (with_delta(lambda delta: delta[:1]), SHAPES),
    "an update of another type": (with_delta(lambda delta: delta.astype(np.float64)), SHAPES),
    "an update with a NaN": (with_delta(lambda delta: delta * np.nan), "of b .*not finite"),
    "tangents that nobody asked for": (editing(Trained, lambda a: {"tangents": (a.update.delta,)}), SHAPES),
    "a short gradient in a pilot": (editing(Gradient, lambda a: {"gradient": a.gradient[:-1]}), SHAPES),
    "a short gradient": (editing(Evaluation, lambda a: {"gradient": a.gradient[:-1]}), SHAPES),
    "no gradient": (editing(Evaluation, lambda a: {"gradient": None}), SHAPES),
    "a report that leaves a member out": (with_report(lambda by: {i: by[i] for i in "a"}), COVER),
    "a report on a stranger": (with_report(lambda by: by | {"e": 1.0}), COVER),
    "a report without errors": (editing(Benefit, lambda a: {"error": {}}), COVER),
    "one reply too few": (with_replies(lambda replies: replies[:-1]), f"of b .*{MISSING}"),
    "one reply too many": (
        with_replies(lambda replies: [*replies, replies[0]]),
        "a sent a reply that nobody",
    ),
    "replies in another order": (with_replies(lambda replies: replies[::-1]), f"of a .*{MISSING}"),
    "replies for another round": (
        with_replies(lambda replies: map(for_round_2, replies)),
        f"of a .*{MISSING}",
    ),
}


@pytest.mark.parametrize(("cheat", "said"), CASES.values(), ids=CASES)
def test_a_reply_of_the_wrong_shape_cover_or_count_is_refused(cheat, said, tmp_path):
    """Members report benefit only where it is measured by retraining."""
    with pytest.raises(alphatune.RunError, match=said):
        cheats.run(
            pair({"rounds": 1} | ({"appraisal.method": "probe"} if said == COVER else {})), tmp_path, cheat
        )
    state = read_state(tmp_path)
    assert state.round == 1 and not state.tuning_rounds and not (tmp_path / "payments.csv").exists()
