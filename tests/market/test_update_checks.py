"""The flags on a member that scales its updates to the pilots, or replays the last merged step."""

import pytest

from alphatune.mechanism import cheating
from benchmarks import cheats
from tests.markets import LEAN, flagged, market

KINDS = ("scales-updates", "replays-updates")


@pytest.mark.parametrize(
    ("cheat", "expected"),
    [
        (cheats.honest, [[], []]),
        (cheats.scaling_updates("b", 6), [["b"], []]),
        (cheats.replaying_merged_steps("b"), [[], ["b"]]),
    ],
    ids=["honest", "scaling", "replaying"],
)
def test_only_the_cheat_is_flagged(cheat, expected, tmp_path):
    preview = cheats.appraise(market(LEAN), tmp_path, cheat)
    assert [flagged(preview, kind) for kind in KINDS] == expected


@pytest.mark.parametrize(("lr", "suspects"), [(0.001, []), (0.2, ["large"])])
def test_an_update_may_grow_in_step_with_the_rows_only_while_the_steps_are_small(lr, suspects):
    steps = {"large": 100, "small": 5, "other": 5}
    lengths = {name: [float(count)] * 3 for name, count in steps.items()}
    assert cheating.scaling(lengths, steps, lr, most=3) == suspects
