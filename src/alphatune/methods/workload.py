"""What an appraisal or a tuning method declares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from alphatune.mechanism.coalitions import Contrasts
from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins


@dataclass(frozen=True)
class Workload:
    """What a method trains and asks. The coordinator, the plan and a deployed member's policy all read it."""

    description: str
    """What it does, as the plan says it."""
    models: int
    """How many models the coordinator starts with."""
    requests: Callable[[int], Mapping[str, int]]
    """For a round, the most requests of each kind that one member is sent."""
    models_held: float
    """Models' worth of memory at the coordinator."""
    sized_by: tuple[str, ...] = ()
    """The keys by which it could be made to hold fewer."""
    contrasts: Contrasts = field(default_factory=dict)
    """Which coalitions' scores make up each member's benefit."""
    probes: int = 0
    """How many members train each shadow in a round, where not all of its members do."""
    tangents: int = 0
    """How many directions a training request carries."""
    gradients: bool = False
    """Whether members give the gradient of a validation score."""
    survivors: Mapping[int, int] = field(default_factory=dict)
    """How many models outlive each round that eliminates some."""


def held_for_each_run(terms: Terms) -> int:
    """The models' worth of memory that the coordinator needs for one run.

    A run's state is its model and the server optimiser's moments, which are doubles. The coordinator holds
    the old state, the new, and a checkpoint's two copies of it while it is written.
    """
    return 4 * (1 + 2 * SERVER_OPTIMIZERS[terms.training.server].moments)


@dataclass(frozen=True)
class Workloads:
    appraisal: Workload
    tuning: Workload
    appraisal_among: Callable[[tuple[str, ...]], Workload]
    """The workload of an appraisal of only these members."""

    def among(self, members: tuple[str, ...]) -> "Workloads":
        return replace(self, appraisal=self.appraisal_among(members))


class AppraisalMethod(ABC):
    meaning = "how much one member's data improves another's validation {metric}"
    """What benefit is, as the pages say it."""
    caveat = ""
    """A warning for any market whose money rests on this method."""
    without_buffers = ""
    """Why it cannot appraise a model that has buffers, if it cannot."""
    allows_clipping = True
    """Whether it can follow steps whose gradients are clipped."""
    stops_early = False
    """Whether its FedAvg model follows `training.early_stopping`."""

    def problems(self, terms: Terms) -> Iterator[str]:
        """What is wrong with the terms for this method."""
        return iter(())

    def pilots(self, terms: Terms) -> int:
        """How many pilots' benefit the coordinator records. With none, the members report benefit."""
        return 0

    def rounds(self, terms: Terms) -> int:
        """How many rounds the appraisal takes."""
        return terms.rounds

    def settled_rounds(self, terms: Terms) -> range:
        """The rounds whose mean benefit is settled on: the last, or the last fifth up to five."""
        count = 1 if terms.rules.rule.scores_every_round else min(5, max(1, terms.rounds // 5))
        return range(terms.rounds - count + 1, terms.rounds + 1)

    def credited_rounds(self, terms: Terms) -> range:
        """The rounds whose models the benefit comes from, in which no run may have exploded."""
        return self.settled_rounds(terms)

    def scored_rounds(self, terms: Terms) -> range:
        """The rounds in which members report benefit."""
        return (
            range(1, terms.rounds + 1) if terms.rules.rule.scores_every_round else self.settled_rounds(terms)
        )

    def binding(self, terms: Terms) -> dict[str, str]:
        """What else its result depends on, besides the keys that bind every appraisal."""
        return {"scored rounds": f"{self.scored_rounds(terms)[0]} to {terms.rounds}"}

    @abstractmethod
    def workload(self, terms: Terms, plugins: Plugins) -> Workload: ...


class TuningMethod(ABC):
    needs_gradient = False
    """Whether it follows the gradient of the tuning metric, for which a loss is the natural default."""
    stops_early = False
    """Whether it follows `training.early_stopping`."""

    @abstractmethod
    def problems(self, terms: Terms) -> Iterator[str]: ...

    @abstractmethod
    def workload(self, terms: Terms) -> Workload: ...
