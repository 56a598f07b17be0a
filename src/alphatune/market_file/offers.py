"""Reading an offer's amounts, and holding them to the terms."""

from decimal import Decimal

from alphatune.errors import InputError
from alphatune.mechanism import money
from alphatune.mechanism.rules import RULES
from alphatune.problems import Problems
from alphatune.terms.keys import Rules, Terms
from alphatune.terms.offer import Offer


def parse_amount(key: str, amount: object, rules: Rules) -> str:
    """The amount in its one written form. Messages name it by the dotted `key`."""
    try:
        return money.format_units(money.parse(amount, rules.decimals), rules.decimals)
    except ValueError as error:
        raise InputError(f"{key}: {error}") from error


def needs_price_rule(key: str, what: str) -> str:
    takers = " or ".join(f'"{name}"' for name, rule in RULES.items() if rule.has_price)
    return f"{key}: this rule has no {what}; set rules.payment = {takers}, or remove it"


def parse_offer(terms: Terms, name: str, bid: object, limit: object = None, ask: object = None) -> Offer:
    """Raises `InputError` with all that is wrong with the amounts."""
    problems, written = Problems(), {}
    for key, amount in {"bid": bid, "limit": limit, "ask": ask}.items():
        if amount is not None or key == "bid":
            with problems.gathering():
                written[key] = parse_amount(f"members.{name}.{key}", amount, terms.rules)
    problems.refuse()
    offer, opening = Offer(**written), terms.asks.get(name, "0")
    if offer.limit is not None and not terms.rules.rule.has_price:
        problems.add(needs_price_rule(f"members.{name}.limit", "limits"))
    elif offer.limit is not None and Decimal(offer.limit) < Decimal(offer.bid):
        problems.add(
            f"members.{name}.limit: {offer.limit} is under the bid of {offer.bid}. A limit is the most that "
            "the member pays in all, its bid included; raise it, or lower the bid"
        )
    if offer.ask is not None and Decimal(offer.ask) > Decimal(opening):
        problems.add(
            f"members.{name}.ask: {offer.ask} is over its opening ask of {opening} in the terms, which an "
            "offer can only lower"
        )
    problems.refuse()
    return (
        offer.model_copy(update={"ask": None})
        if offer.ask and Decimal(offer.ask) == Decimal(opening)
        else offer
    )
