"""What a page must tell its reader besides the figures: the flags, and the model that it starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from alphatune.methods.retraining import FirstOrder
from alphatune.records.flags import Flag, FlagKind
from alphatune.report.benefit import Helpers
from alphatune.report.notation import named
from alphatune.terms import Terms
from alphatune.terms.start import Start
from alphatune.wording import counted

_NAMED = 5
_ALARMS: tuple[FlagKind, ...] = ("treats-shadows-differently",)

_WORDS: dict[FlagKind, tuple[str, str]] = {
    "treats-shadows-differently": (
        "Check before paying",
        "{who} trained the shadows, the models that measure each member's help, differently from the "
        "reference. That can move money, so find out why before anyone pays.",
    ),
    "scales-updates": (
        "Long updates",
        "The updates of {who} were far longer than the number of rows accounts for, and longer updates "
        "earned more. Rows that are unlike the others' can cause that.",
    ),
    "replays-updates": (
        "Repeated steps",
        "The updates of {who} repeated the last merged step, which needs no data and earned money. Rows that "
        "are much like the others' can cause that.",
    ),
    "offer-not-opened": (
        "An offer was not opened",
        "{who} committed to an offer and did not open it, and so has withdrawn. Only the operator had seen "
        "any of the others' offers by then.",
    ),
    "first-order": ("Estimated benefit", FirstOrder.caveat),
    "all-benefit-negative": ("Nobody helped anybody", "Every member's benefit to every other is negative."),
    "within-noise": (
        "Within noise",
        "The differences between the members' help are within noise, so who earns more may be chance.",
    ),
    "harmful": ("Harmful data", "The data of {who} made the model worse for most of the others."),
    "not-helped": ("Not helped", "Taken together, the others' data gave {who} no measurable help."),
}
"""A title and a text for each kind, the gravest first."""

_HARMFUL = (
    "Your data harmed most of the others",
    "Sound data of another kind can do that, but check that your labels and units mean what theirs do.",
)


@dataclass(frozen=True)
class Notice:
    kind: FlagKind
    title: str
    text: str
    members: Sequence[str] = ()
    """All whom it concerns, when they are too many for the text to name."""

    @property
    def is_alarm(self) -> bool:
        return self.kind in _ALARMS


def for_everyone(flags: Sequence[Flag]) -> list[Notice]:
    """One notice for each kind. It names a few members, and an alarm names them all."""
    notices = []
    for kind, (title, text) in _WORDS.items():
        if raised := [flag["member"] or "" for flag in flags if flag["kind"] == kind]:
            is_cut = len(raised) > _NAMED and kind not in _ALARMS
            said = text.format(who=named(raised, _NAMED if is_cut else None))
            notices.append(Notice(kind, title, said, raised if is_cut else ()))
    return notices


def for_member(flags: Sequence[Flag], name: str, helpers: Helpers) -> list[Notice]:
    """The member's own flags, after those that bear on everyone's money."""
    shared = [flag for flag in flags if flag["member"] is None or flag["kind"] in _ALARMS]
    own: dict[FlagKind, tuple[str, str]] = {"harmful": _HARMFUL, "not-helped": _not_helped(helpers)}
    return for_everyone(shared) + [
        Notice(kind, *words) for kind, words in own.items() if Flag(kind=kind, member=name) in flags
    ]


def _not_helped(helpers: Helpers) -> tuple[str, str]:
    harming = helpers.harming
    harm = f" The data of {counted(harming, 'member')} made your score worse." * bool(harming)
    if helpers.is_any_positive:
        return "The help that you got is in doubt", f"Added up, it is too small to tell from noise.{harm}"
    return "Nobody helped you", f"No other member's benefit to you is positive.{harm}"


def about_offers(terms: Terms) -> list[str]:
    """What a member must know before it makes an offer for a model that may have a price."""
    if not terms.is_for_sale:
        return []
    return [
        "A limit that you state is your own valuation, and can be charged even where little help was "
        "measured.",
        "A seller that gives half of your help is bought only when half of your limit covers its ask.",
        "If you offer nothing, you may train and be paid without getting the model, unless you withdraw.",
    ]


def origin(start: Start) -> str:
    market = f"the market “{start.market}”" if start.market else "an earlier market"
    of_market = f"the model that {market} delivered" if start.ledger else "an earlier model file"
    return f"{f'the own model of {start.owner}' if start.owner else of_market} (SHA-256 {start.sha256[:12]}…)"


def description(terms: Terms) -> str:
    """The sentences for the top of a page, which are none if the market starts afresh."""
    if not (start := terms.task.start):
        return ""
    return " ".join(
        [
            f"This market continues from {origin(start)}.",
            f"The delivered model starts from it, and {_own_models(terms, start)}.",
            "The appraisal and the free sample start afresh, and only rows that are new to that model are "
            "paid for.",
            *_privacy(terms, start),
        ]
    )


def warnings(terms: Terms) -> Iterator[str]:
    if not (start := terms.task.start):
        return
    is_priced = terms.rules.rule.has_price and start.price.keys() & {*terms.members}
    others = [name for name in terms.members if not (terms.start_held_by(name) or name in terms.asks)]
    if others and not (is_priced or terms.rules.price):
        when = "if no ask is met" if terms.asks else "since nobody asks a price"
        yield (
            f"The earlier model has no price that is owed to a member here, so {named(others, _NAMED)} will "
            f"get what it learnt for nothing, {when}. To charge for it, set rules.price."
        )
    yield from _privacy(terms, start)


def _own_models(terms: Terms, start: Start) -> str:
    holders = start.holders or ()
    if len(holders) == len(terms.members):
        return "so does every member's own model"
    if not holders:
        return "no member's own model does"
    return f"so do the own models of those who hold it: {named(holders, _NAMED)}"


def _privacy(terms: Terms, start: Start) -> Iterator[str]:
    if terms.privacy and start.spent:
        epsilon, delta = terms.privacy.epsilon + start.spent.epsilon, terms.privacy.delta + start.spent.delta
        yield f"With the earlier markets, a row may have spent up to ε = {epsilon:g} at δ = {delta:g}."
    elif terms.privacy:
        yield "The privacy budget covers this market alone, and not what the earlier model shows of any row."
