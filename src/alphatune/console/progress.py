"""Where the market stands and what the member must do, in words for the console and `member status`."""

from dataclasses import dataclass
from typing import Literal

from alphatune.console.standing import Standing
from alphatune.mechanism import money
from alphatune.records import attendance, phases
from alphatune.report import statement
from alphatune.report.notation import moment, named
from alphatune.report.offers.confirmation import WITHDRAWAL, amounts, confirmation
from alphatune.report.tables import MOST_ROWS, Section, Table, not_listed
from alphatune.report.view import MarketView
from alphatune.wording import counted, duration

_MOST_NAMED = 5
_STEPS = {
    phases.OPEN.name: ("Connect", "The members are connecting, and agreeing how their data is read."),
    phases.APPRAISE.name: ("Measure help", "Short trials are measuring whose data helps whom."),
    phases.OFFER.name: ("Offers", "The members are making their sealed offers."),
    phases.TUNE.name: ("Train", "All offers are in, and the delivered model is being trained."),
    phases.SETTLE.name: ("Settle", "The members are scoring their models, and then the market settles."),
}
"""The title of each step and what happens in it, by its first phase."""
_AWAITED = {
    "away": "Awaited: not connected",
    "late": "Awaited: late with an answer",
    "no-bid": "Awaited: no offer yet",
    "revoked": "Awaited: revoked by the operator",
    "not-told": "Awaited: has not had the outcome",
}
"""Each way of holding the market up. A node that is simply at work does not."""
_WITHOUT_NODE = {
    "early": "Otherwise the market will go on without you.",
    "deciding": "You can decide meanwhile, but only your node can tell the operator.",
    "offered": "Otherwise the market will go on without you.",
    "withdrawn": "It has still to tell the operator that you withdraw.",
    "dropped": "It fetches your results once the market has settled.",
}
_ROLES = {
    (True, True): "A trainer, with a licence",
    (True, False): "A trainer, without a licence",
    (False, True): "No trainer, with a licence",
    (False, False): "No trainer, and no licence",
}
"""By whether a member trains and whether it is licensed."""


@dataclass(frozen=True)
class Step:
    title: str
    state: Literal["done", "now", "ahead"]
    note: str


def news(standing: Standing) -> Section:
    """The answer to the reader's first question, which is whether there is anything to do or to pay."""
    state, stage = standing.state, standing.stage
    if state.voided:
        reason = f"The operator's ledger gives this reason: “{state.voided.reason}”."
        return Section("The market is void, and nobody pays", [reason, "No model was delivered."])
    if state.settled:
        view = MarketView(state)
        title = f"{standing.name} {statement.heading(view, standing.name)}"
        dropped = [attendance.notice(state, standing.name)] if standing.name in state.absent else []
        due, licence = statement.due(view, standing.name), statement.licence(view, standing.name)
        return Section(title, ["The market has settled.", *dropped, due, licence])
    if stage in ("withdrawn", "dropped"):
        return decision(standing)
    if stage == "deciding":
        need = "Your preview is ready, and you can now make an offer or withdraw."
        return Section("Your offer is awaited", [need, *deadline(standing)])
    happening = [*_STEPS.values()][_step(standing)][1]
    ahead = "You will be asked for your offer once the members' help has been measured."
    if standing.offer:
        ahead = f"Your offer is {standing.offer} {standing.terms.rules.currency}."
    return Section("Nothing is needed from you now", [happening, ahead])


def deadline(standing: Standing) -> list[str]:
    left = _time_left(standing, standing.name)
    return [f"You have {left} left to decide. After that the market goes on without you."] * bool(left)


def decision(standing: Standing) -> Section:
    """The member's decision, for a member that is not being asked for one."""
    terms, state, name = standing.terms, standing.state, standing.name
    if standing.has_withdrawn:
        return Section("You have withdrawn", WITHDRAWAL.sentences)
    if name in state.absent and (state.phase or name in state.withdrawn):
        return Section("The market has gone on without you", [attendance.notice(state, name)])
    if not (offer := standing.offer):
        if not state.phase:
            return Section("You made no offer", ["The market has ended."])
        early = (
            "You can decide once the members' help has been measured. This page will then change by itself."
        )
        return Section("It is too early for an offer", [early])
    table = amounts(terms, name, offer)
    if not state.phase:
        return Section("The offer that you made", ["The market has ended."], table)
    made = confirmation(terms, state, name, offer)
    seal = "It has been opened." if name in state.offers else "It is sealed until all have made theirs."
    most = money.format_units(made.most, terms.rules.decimals)
    bound = f"You pay at most {most} {terms.rules.currency}." if made.most else "You pay nothing."
    sentences = [seal, bound, "Keep your node running until the market ends."]
    return Section("Your offer is made", sentences, table)


def alerts(standing: Standing) -> list[Section]:
    """What keeps the member's node from taking part."""
    node, state = standing.node, standing.state
    cause = [f"It stopped with this error: {node.stopped_by}"] if node.stopped_by else []
    if not standing.is_running:
        has_left = standing.name in state.withdrawn or (standing.has_withdrawn and standing.has_told_operator)
        if not state.phase or has_left:
            return []
        remedy = f"Have it started again with the same command. {_WITHOUT_NODE[standing.stage]}"
        return [Section("Your node is not running", [remedy, *cause])]
    if standing.bulletin or not state.phase:
        return []
    since = f"since {moment(node.heard_at)}" if node.heard_at else "yet"
    last = [f"Its last message was: {node.messages[-1].text}"] if node.messages else []
    return [Section(f"Your node has not heard from the operator {since}", ["It keeps trying.", *last])]


def steps(standing: Standing) -> list[Step]:
    """A void market has none, and nor has one that the member no longer follows."""
    if standing.stage in ("void", "withdrawn", "dropped"):
        return []
    now, found = len(_STEPS) if standing.state.settled else _step(standing), []
    for index, (title, _) in enumerate(_STEPS.values()):
        if index == now:
            found.append(Step(title, "now", _round(standing)))
        else:
            found.append(Step(title, "done", "done") if index < now else Step(title, "ahead", ""))
    return found


def members(standing: Standing) -> Section:
    """Who is awaited and who has left. In a large market those come first, after the member itself."""
    bulletin, own, everyone = standing.bulletin, standing.name, standing.terms.members
    waiting = bulletin.waiting_for if bulletin else {}
    awaited = {name: why for name, why in waiting.items() if name in everyone and why in _AWAITED}
    who = named(["you" if name == own else name for name in awaited], _MOST_NAMED)
    if bulletin and bulletin.awaited > len(awaited) == len(waiting):
        who = counted(bulletin.awaited, "member")
    gone = {*standing.state.withdrawn, *standing.state.absent}
    names = sorted(everyone, key=lambda name: (name != own, name not in awaited, name not in gone))
    rows = [
        (
            name + " (you)" * (name == own),
            _awaited(standing, name, awaited[name]) if name in awaited else _part(standing, name),
        )
        for name in names[:MOST_ROWS]
    ]
    header = ("member", "where it stands")
    table = Table("members", header, rows, header, note=not_listed(len(names)))
    return Section("Members", [f"The market is waiting for {who}."] * bool(awaited), table)


def _part(standing: Standing, name: str) -> str:
    state = standing.state
    if name in state.absent:
        return attendance.notice(state, name)
    if name in state.withdrawn or (name == standing.name and standing.has_withdrawn):
        return "Has withdrawn"
    if state.voided:
        return "Neither pays nor earns"
    if cleared := state.recorded.cleared:
        return _ROLES[name in cleared.trained, name in cleared.took_part]
    return "Taking part"


def _phase(standing: Standing) -> str:
    """The node hears of the ledger only when it has work, so the operator's bulletin may be further on."""
    own, bulletin, order = standing.state.phase, standing.bulletin, [*phases.BY_NAME]
    known = [name for name in (own and own.name, bulletin and bulletin.phase) if name in order]
    return max(map(str, known), key=order.index, default=order[0])


def _step(standing: Standing) -> int:
    order = [*phases.BY_NAME]
    return sum(order.index(first) <= order.index(_phase(standing)) for first in _STEPS) - 1


def _round(standing: Standing) -> str:
    state, bulletin, phase = standing.state, standing.bulletin, phases.BY_NAME[_phase(standing)]
    if bulletin and bulletin.phase == phase.name and bulletin.rounds:
        round, rounds = bulletin.round, bulletin.rounds
    elif state.phase is phase and phase.has_rounds:
        round, rounds = state.round, phase.steps(state)
    else:
        return "now"
    return (
        f"trees, round {round} of up to {rounds}" if phase is phases.BOOST else f"round {round} of {rounds}"
    )


def _time_left(standing: Standing, name: str) -> str:
    """How long the market still waits for the member, if its clock is running."""
    left = standing.bulletin and standing.bulletin.seconds_left.get(name)
    return duration(left) if isinstance(left, int) else ""


def _awaited(standing: Standing, name: str, why: str) -> str:
    left = _time_left(standing, name)
    return _AWAITED[why] + f". It is dropped in {left}." * bool(left)
