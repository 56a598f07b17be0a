"""The earned rule as a term sheet states it."""

from alphatune.report.explanations.explanation import Pricing
from alphatune.terms import Terms


def pricing(terms: Terms) -> Pricing:
    return _for_sale(terms) if terms.is_for_sale else _free(terms)


def _free(terms: Terms) -> Pricing:
    rules = terms.rules
    return Pricing(
        "No member asks a price, so a licence to the delivered model is free. A member pays only if it "
        "chooses to bid for influence over the model, and never more than its bid.",
        [
            "No member asks a price, and the terms set none. Every member that stays trains the delivered "
            "model and gets a licence to it.",
            "After its preview, each member makes a sealed offer, which may be nothing. Its bid is what it "
            "offers for influence, which is how much its own results count as the model is trained.",
            "A bidder pays each other member the share of its bid that this member's measured help to it "
            "accounts for. It pays nothing for what its own rows taught, or for help that is in doubt, so it "
            "usually pays less than its bid.",
            "A member's help also earns it influence, as if each member that it helped had bid the reserve "
            f"of {rules.reserve} {rules.currency}.",
        ],
    )


def _for_sale(terms: Terms) -> Pricing:
    rules = terms.rules
    floor = f"{rules.price or rules.reserve} {rules.currency}"
    otherwise = (
        "If the limits buy no seller, there is no trade: nobody pays, and no delivered model is made."
        if rules.price
        else (
            "If the limits meet no ask, the model has no price. The members that ask nothing then train it "
            f"and get a licence for nothing. Only bids are paid, and one under the reserve of {floor} "
            "counts as nothing. A member that asks something does not train, and gets a licence only if "
            "its bid pays somebody."
        )
    )
    return Pricing(
        f"Everyone who takes the delivered model pays one price for it, of at least {floor}"
        f"{'' if rules.price else ' if any ask is met'}. A member never pays more than the limit that it "
        "states in its sealed offer, and may offer nothing.",
        [
            "After its preview, each member makes a sealed offer of up to three amounts. Its limit is the "
            "most that it will pay in all. Its bid is what it offers, within that limit, for influence "
            "over the model. Its ask is the least that it must earn to train, and may be lower than its "
            "opening ask but not higher. No offer is opened until all are in or the time is over.",
            "A seller is bought when the buyers' limits, each times the seller's part of that buyer's "
            "help, cover its ask. So one that gives half of a lone buyer's help is bought only when half "
            "of that buyer's limit covers its ask. The buyers that count together are each taken at the "
            "lowest of their limits.",
            "The price is the least at which every seller that is bought gets its ask, and at least "
            f"{floor}. Each member whose limit covers the price pays it and gets a licence. The more "
            "members buy, the lower the price can be.",
            "The takings are divided among the sellers in proportion to their measured help, so each gets "
            "its ask or more. A bid costs more than the price only as far as the sellers' help accounts "
            "for it.",
            "A stated limit is the member's own valuation, and can be charged even where little help was "
            "measured. A member that states only a bid never pays for help that was not measured.",
            "A member that offers nothing may train and be paid without getting the model, unless it "
            "withdraws.",
            otherwise,
        ],
        "A member that pays the price" + ", or that needs to pay none," * (not rules.price),
        may_refuse_licence=True,
    )
