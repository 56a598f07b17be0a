"""Flags in words, for everyone or for the member concerned. Those on scores are shown as verdicts instead."""

from collections.abc import Sequence
from dataclasses import dataclass

from alphatune.records.flags import Flag, FlagKind
from alphatune.report.benefit import Helpers
from alphatune.report.notation import named
from alphatune.terms.methods.first_order import FirstOrder
from alphatune.wording import counted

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
        "The updates of {who} were far longer than the number of rows accounts for. Longer updates earn "
        "more, so find out why before anyone pays.",
    ),
    "replays-updates": (
        "Check before paying",
        "The updates of {who} repeated the last merged step, which needs no data. That earns money, so find "
        "out why before anyone pays.",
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
