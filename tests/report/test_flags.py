"""Every standard error here is 0.01, so the noise floor of three helpers is 2 · 0.01 · √3 = 0.0346."""

import pytest

import alphatune
from alphatune.records.summary import summarise
from alphatune.report import notices, pages
from alphatune.report.view import MarketView
from tests.markets import ledger_state, market, member_data
from tests.report.reading import Page, preview, report, rewritten, statement

NOT_HELPED = "The help that you got is in doubt"
NOISE = "Within noise"
HARMFUL = "Your data harmed most of the others"
ALARM = "treats-shadows-differently"

CLEAR = [[0.1] * 4, [0.2] * 4, [0.3] * 4, [0.4] * 4]
GAINS = dict.fromkeys("abcd", (0.9, 0.8, 0.5))


def raised(page):
    return {words for words in (NOT_HELPED, NOISE, HARMFUL) if words in page.text}


def test_a_clear_market_raises_no_flag(free):
    changed = rewritten(free, CLEAR, losses=GAINS)
    assert [statement(changed, name).flags for name in "abcd"] == [[]] * 4 and report(changed).flags == []


@pytest.mark.parametrize(("each", "expected"), [(0.0115, {NOT_HELPED}), (0.0116, set())])
def test_help_counts_only_above_the_noise_floor(each, expected, free):
    changed = rewritten(free, [[each, *row[1:]] for row in CLEAR], losses=GAINS)
    assert raised(statement(changed, "a")) == raised(preview(changed, "a")) == expected
    assert raised(statement(changed, "b")) == set()


@pytest.mark.parametrize(("lead", "expected"), [(0.024, {NOISE}), (0.025, set())])
def test_members_are_within_noise_until_two_differ_by_three_standard_errors(lead, expected, free):
    # Each total has three terms, so the limit is 3 · 0.01 · √6 = 0.0735, or 0.0245 for each term.
    changed = rewritten(free, [[0.1 + lead] * 4] + [[0.1] * 4] * 3, losses=GAINS)
    assert raised(statement(changed, "b")) == raised(report(changed)) == expected


@pytest.mark.parametrize(
    ("harms", "expected"), [((-0.011, -0.024), {HARMFUL}), ((-0.011, -0.023), set()), ((-0.009, -0.5), set())]
)
def test_harm_takes_one_standard_error_for_most_of_the_others_and_two_in_sum(harms, expected, free):
    # The sum has three terms, so its limit is 2 · 0.01 · √3 = 0.0346.
    changed = rewritten(free, [*CLEAR[:3], [*harms, 0.0, 0.4]], losses=GAINS)
    assert raised(statement(changed, "d")) == expected and raised(statement(changed, "a")) == set()


def test_a_member_whom_all_harm_is_told_so_and_not_that_their_help_is_noise(free):
    page = statement(rewritten(free, [[-0.5, *row[1:]] for row in CLEAR], losses=GAINS), "a")
    assert "Nobody helped you" in page.text and "3 members made your score worse" in page.text
    assert NOT_HELPED not in page.text and "within noise" not in str(page.rows("outgoing"))


def test_a_buyer_whom_the_others_only_mislead_is_told_so(tmp_path):
    members = {
        "a": member_data(0, held_out=90) | {"bid": "1"},
        "b": member_data(1, relabel=1),
        "c": member_data(2, relabel=1),
    }
    page = Page(
        alphatune.run(market({"rounds": 2}, members), tmp_path, workers=1).directory / "statements/a.html"
    )
    assert "not-helped" in page.flags and "a neither pays nor receives" in page.text
    assert "You end with your own model" in page.text


def test_a_flag_on_many_members_names_a_few_and_an_alarm_names_them_all():
    names = [f"m{i}" for i in range(9)]
    flags = [{"kind": kind, "member": name} for kind in ("harmful", ALARM) for name in names]
    alarm, harmful = notices.for_everyone(flags)
    assert "m3 and 5 others" in harmful.text and harmful.members == names
    assert alarm.is_alarm and "m7 and m8" in alarm.text


def test_an_alarm_about_one_member_heads_everyones_statement(free):
    real = ledger_state(free)
    summary = summarise(real).model_copy(update={"flags": [{"kind": ALARM, "member": "d"}]})
    text = Page(pages.statement(MarketView(real, summary), "a")).text
    assert text.index("Check before paying d trained") < text.index("a pays")
