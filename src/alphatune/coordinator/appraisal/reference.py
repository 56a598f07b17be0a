"""What every method of appraisal shares: the state between rounds, and the record of the reference run."""

from alphatune.coordinator.aggregation import ServerState, usable
from alphatune.coordinator.context import RunContext
from alphatune.coordinator.divergence import diverged
from alphatune.coordinator.exchange import Answered, Exchange
from alphatune.frozen import Frozen
from alphatune.protocol.codec import Array
from alphatune.protocol.messages import Trained
from alphatune.protocol.model import Model, Update
from alphatune.records.entries import AppraisalRound, Curve
from alphatune.records.ledger import Entry


class Drift(Frozen):
    """First-order appraisal's estimate ε of one `shadow − reference`."""

    epsilon: Array
    dropped: tuple[bool, ...]
    """For each tensor, whether it has lost its M term."""


class AppraisalState(Frozen):
    servers: tuple[ServerState, ...]
    """The reference comes first."""
    drifts: tuple[Drift, ...] = ()


def sound_update(context: RunContext, answered: Answered[Trained], start: Model) -> Update:
    """Appraisal cannot leave an update out, as that would change what is being valued."""
    if update := usable(answered.answer.update, start):
        return update
    where = f"at {answered.member} in round {answered.reply.key.round} of the appraisal"
    raise diverged(f"training diverged {where}", context.terms.training)


class ReferenceRound:
    """Tallies the reference's share of one round: the unit of cost, and a point of its learning curve."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._examples = 0
        self._loss = 0.0

    def note(self, answered: Answered[Trained]) -> None:
        rows = self._context.rows
        self._examples += self._context.terms.training.hyperparameters().examples(rows[answered.member])
        self._loss += (answered.answer.loss or 0.0) * rows[answered.member] / sum(rows.values())

    def entries(self, exchange: Exchange, t: int, stretch: dict[str, float] | None = None) -> list[Entry]:
        """The entries that end a round. Only a method that trains shadows has a `stretch` to record."""
        record = AppraisalRound(work=exchange.work, reference_examples=self._examples, stretch=stretch or {})
        series = {} if self._context.terms.privacy else {"fedavg training loss": self._loss}
        return [Curve(series=series).entry(t), record.entry(t)]
