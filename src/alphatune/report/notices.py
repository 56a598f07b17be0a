"""Flags in words, for the operator or for the member concerned."""

from collections.abc import Sequence
from dataclasses import dataclass

from alphatune.records.flags import Flag, FlagKind, tuning_metric
from alphatune.report.notation import metric_name
from alphatune.terms import Terms
from alphatune.terms.methods.first_order import FirstOrder
from alphatune.wording import listing

_NAMED = 5
_ALARMS: tuple[FlagKind, ...] = ("treats-shadows-differently", "scales-updates", "replays-updates")

_WORDS: dict[FlagKind, tuple[str, str]] = {
    "treats-shadows-differently": (
        "Check before paying",
        "{who} trained the shadows, the models that measure each member's help, differently from the "
        "reference. That can move money, so find out why before anyone pays.",
    ),
    "scales-updates": (
        "Check before paying",
        "The updates of {who} were far longer than its rows account for. Longer updates earn more, so find "
        "out why before anyone pays.",
    ),
    "replays-updates": (
        "Check before paying",
        "The updates of {who} repeated the last merged step, which needs no data. That earns money, so find "
        "out why before anyone pays.",
    ),
    "first-order": ("Estimated benefit", FirstOrder.caveat),
    "all-benefit-negative": (
        "Nobody helped anybody",
        "Every member's data made every other member's score worse. Bids are still divided by the rule.",
    ),
    "within-noise": (
        "Within noise",
        "The differences between the members' help are within noise, so who earns more may be chance.",
    ),
    "harmful": ("Harmful data", "The data of {who} made the model worse for most of the others."),
    "not-helped": ("Not helped", "Taken together, the others' data gave {who} no measurable help."),
    "no-gain": ("No gain", "Bidding bought {who} no measurable gain over FedAvg in test {metric}."),
    "as-good-alone": (
        "As good alone",
        "For {who}, the delivered model does not measurably beat training alone on test {metric}.",
    ),
}
"""The gravest first."""

_TO_THE_MEMBER: dict[FlagKind, tuple[str, str]] = {
    "harmful": (
        "Your data harmed most of the others",
        "Their scores were better without it. Sound data of another kind can do that, but check that your "
        "labels and units mean what theirs do.",
    ),
    "not-helped": (
        "Nobody measurably helped you",
        "Added up, the help that the others' data gave you is within the noise of your validation rows.",
    ),
    "no-gain": (
        "Your bid bought no measurable gain",
        "The delivered model does not measurably beat FedAvg, which needs no bid, on your test {metric}.",
    ),
    "as-good-alone": (
        "You do as well alone",
        "The delivered model does not measurably beat your solo model on your test {metric}.",
    ),
}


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


def for_operator(terms: Terms, flags: Sequence[Flag]) -> list[Notice]:
    """One notice for each kind. It names a few members, and an alarm names them all."""
    notices = []
    for kind, (title, text) in _WORDS.items():
        if raised := [flag["member"] or "" for flag in flags if flag["kind"] == kind]:
            is_cut = len(raised) > _NAMED and kind not in _ALARMS
            said = text.format(who=listing(raised, _NAMED if is_cut else None), metric=_metric(terms))
            notices.append(Notice(kind, title, said, raised if is_cut else ()))
    return notices


def for_member(terms: Terms, flags: Sequence[Flag], name: str) -> list[Notice]:
    """The member's own flags, after those that bear on everyone's money."""
    shared = [flag for flag in flags if flag["member"] is None or flag["kind"] in _ALARMS]
    return for_operator(terms, shared) + [
        Notice(kind, title, text.format(metric=_metric(terms)))
        for kind, (title, text) in _TO_THE_MEMBER.items()
        if Flag(kind=kind, member=name) in flags
    ]


def _metric(terms: Terms) -> str:
    return metric_name(tuning_metric(terms).name)
