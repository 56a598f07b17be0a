"""The pages on which the member tries an offer, confirms it or withdraws.

The server remembers nothing of a visit. The amounts are in each page's address, and the confirmation carries
a digest of what it shows, so that tabs, reloads and restarts cannot change what is confirmed.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from aiohttp import web

from alphatune.console import progress
from alphatune.console.drawing import Page
from alphatune.console.standing import Standing
from alphatune.consortium import decisions
from alphatune.consortium.decisions import Choice
from alphatune.errors import InputError
from alphatune.market_file.offers import parse_offer
from alphatune.records import files
from alphatune.report import benefit, forecast, notices
from alphatune.report.notation import named
from alphatune.report.offers.confirmation import WITHDRAWAL

Fields = Mapping[str, str]

_FIELDS = ("limit", "bid", "ask", "others")
_NOT_MADE = "The offer on this page was not made"


def try_offer(standing: Standing, fields: Fields) -> Page:
    if standing.stage != "deciding":
        return _decision(standing)
    name, typed, choice = standing.name, _typed(fields), _choice(standing)
    considered, outcomes, problems = None, [], {}
    try:
        considered = choice.consider(*_amounts(typed))
        outcomes = choice.outcomes(considered.offer, typed["others"] or None)
    except InputError as error:
        considered, problems = None, _by_field(name, error.problems)
    view = choice.preview
    helpers = benefit.Helpers(view.state, name)
    chief = f"You are helped most by {named(helpers.chief)}." if helpers.chief else ""
    return Page(
        "offer",
        status=422 if problems else 200,
        values={
            "typed": typed,
            "is_typed": any(typed[key] for key in _FIELDS[:3]),
            "has_limit": standing.terms.is_for_sale or bool(view.rule_before_bids.offers.entry),
            "problems": problems,
            "considered": considered,
            "outcomes": outcomes,
            "helpers": chief or "No one member measurably helps you.",
            "forecast": forecast.for_member(view, name),
            "has_preview": (standing.out / files.PREVIEW).is_file(),
            "notices": notices.for_member(view.flags, name, helpers),
            "prospects": view.rule_before_bids.prospects(name),
        },
    )


def review(standing: Standing, fields: Fields, refusal: str = "") -> Page:
    typed = _typed(fields)
    if standing.stage != "deciding":
        return _decision(standing, "" if _stands(standing, typed) else _NOT_MADE)
    try:
        considered = _choice(standing).consider(*_amounts(typed))
    except InputError:
        return try_offer(standing, fields)
    values = {
        "typed": {key: text for key, text in typed.items() if text},
        "considered": considered,
        "refusal": refusal,
    }
    return Page("confirm", values, "offer", 409 if refusal else 200)


def confirm(standing: Standing, fields: Fields) -> Page:
    """Confirming what already stands, as a double click does, changes nothing."""
    typed = _typed(fields)
    if standing.stage == "deciding":
        try:
            decisions.offer(standing.out, *_amounts(typed), shown=fields.get("shown", ""))
        except InputError as error:
            return review(standing, fields, _sentence(str(error)))
    elif not _stands(standing, typed):
        return _decision(standing, _NOT_MADE)
    raise web.HTTPSeeOther("offer")


def review_withdrawal(standing: Standing, fields: Fields) -> Page:
    if standing.stage in ("early", "deciding"):
        return Page("withdraw", {"withdrawal": WITHDRAWAL}, "offer")
    return _decision(standing, "" if standing.has_withdrawn else "You have not withdrawn, and no longer can")


def withdraw(standing: Standing, fields: Fields) -> Page:
    if standing.stage not in ("early", "deciding") and not standing.has_withdrawn:
        return review_withdrawal(standing, fields)
    if not standing.has_withdrawn:
        decisions.withdraw(standing.out)
    raise web.HTTPSeeOther("offer")


def _decision(standing: Standing, refused: str = "") -> Page:
    values = {
        "decision": progress.decision(standing),
        "refused": refused,
        "has_preview": (standing.out / files.PREVIEW).is_file(),
    }
    return Page("decision", values, "offer", 409 if refused else 200)


def _choice(standing: Standing) -> Choice:
    return Choice(standing.out, standing.pinned, standing.state)


def _typed(fields: Fields) -> dict[str, str]:
    return {key: fields.get(key, "").strip() for key in _FIELDS}


def _amounts(typed: Fields) -> tuple[str, str | None, str | None]:
    return typed["bid"] or "0", typed["limit"] or None, typed["ask"] or None


def _stands(standing: Standing, typed: Fields) -> bool:
    with suppress(InputError):
        return standing.offer == parse_offer(standing.terms, standing.name, *_amounts(typed))
    return False


def _by_field(name: str, problems: Sequence[str]) -> dict[str, str]:
    """Each problem begins with a key of the market file, which ends in the name of its field."""
    found = (problem.removeprefix(f"members.{name}.").partition(": ") for problem in problems)
    return {key: _sentence(text) for key, _, text in found}


def _sentence(problem: str) -> str:
    return f"{problem[:1].upper()}{problem[1:]}."
