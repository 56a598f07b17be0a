"""What is said of a market that continues from an earlier model."""

import pytest

from alphatune.coordinator import agreement as agreement
from alphatune.report import notices
from alphatune.schema import Schema
from alphatune.terms import TaskTerms
from alphatune.terms.start import Start
from tests.markets import market, member_data


def continued(*holders):
    terms = market(members={name: member_data(0) for name in ("Smith and Sons", "b", "c")}).terms
    start = Start(sha256="0" * 64, model="linear", options={}, holders=holders)
    return terms.with_start(start)


@pytest.mark.parametrize(
    ("holders", "said"),
    [
        ((), "and no member's own model does."),
        (("Smith and Sons", "b"), 'and so do the own models of those who hold it: "Smith and Sons" and b.'),
        (("Smith and Sons", "b", "c"), "and so does every member's own model."),
    ],
)
def test_a_page_says_whose_solo_models_start_from_it(holders, said):
    assert f"The delivered model starts from it, {said}" in notices.description(continued(*holders))


def test_a_newcomers_name_that_could_be_read_as_two_is_quoted():
    (warning,) = notices.warnings(continued("b"))
    assert '"Smith and Sons" and c will get' in warning


@pytest.mark.parametrize(("horizons", "count"), [((5, 1), 0), ((1, 2), 1)])
def test_horizons_draw_a_warning_only_if_they_are_not_the_earlier_models(horizons, count):
    schema = Schema(kind="survival", input_shape=(1,), event="died", horizons=(1, 5))
    task = TaskTerms(kind="survival", event="died", horizons=horizons)
    assert len([*agreement.start_warnings({}, task, schema)]) == count
