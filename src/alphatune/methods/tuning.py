"""The tuning methods: steering one model, and halving among many."""

from collections.abc import Iterator

from alphatune.mechanism import halving
from alphatune.methods.workload import TuningMethod, Workload, held_for_each_run
from alphatune.terms import Terms
from alphatune.wording import counted, listing, suggestion

_MANY_MEMBERS = 12


def holds_all_gradients(terms: Terms) -> bool:
    """Whether steering holds all the gradients and takes the N² inner products at once."""
    return len(terms.members) > _MANY_MEMBERS


class Steering(TuningMethod):
    needs_gradient = True
    stops_early = True

    def problems(self, terms: Terms) -> Iterator[str]:
        if ":" in terms.tuning.metric:
            yield (
                "tuning.metric: steering needs a gradient, and a custom metric has none; give it as "
                'task.loss if it is differentiable, or set tuning.method = "halving"'
            )
        if terms.tuning.weights:
            yield 'tuning.weights: only halving chooses among listed weights; set tuning.method = "halving"'

    def workload(self, terms: Terms) -> Workload:
        n, stops = len(terms.members), terms.training.early_stopping
        requests = {"train": 1, "evaluate": 1 + stops}
        held = n * (1 + holds_all_gradients(terms)) + held_for_each_run(terms) + 4 + 2 * stops
        return Workload("learns the weights on one model", 1, lambda _: requests, held, gradients=True)


class Halving(TuningMethod):
    def problems(self, terms: Terms) -> Iterator[str]:
        tuning = terms.tuning
        for number, weights in enumerate(tuning.weights or (), start=1):
            for name in sorted(weights.keys() - set(terms.members)):
                yield f'tuning.weights: candidate {number} names "{name}"; {suggestion(name, terms.members)}'
            if not sum(weights.values()):
                yield f"tuning.weights: candidate {number} gives nobody any weight"
        cuts = tuning.eliminate_after or ()
        if list(cuts) != sorted(set(cuts)):
            yield f"tuning.eliminate_after: {list(cuts)} must be rising"
        try:
            self.workload(terms)
        except ValueError as error:
            yield (
                f"rounds: halving cannot narrow {self._candidates(terms)} candidates at rate "
                f"{tuning.rate}, as {error}; raise rounds or tuning.rate, or set tuning.eliminate_after"
            )

    def workload(self, terms: Terms) -> Workload:
        tuning, count = terms.tuning, self._candidates(terms)
        survivors = halving.schedule(count, tuning.rate, terms.rounds, tuning.eliminate_after)
        cuts = [f"{kept} after round {t}" for t, kept in survivors.items()]
        description = counted(count, "candidate") + (f", then {listing(cuts)}" if cuts else "")
        return Workload(
            description,
            count,
            lambda _: {"train": count, "evaluate": count},
            models_held=(held_for_each_run(terms) + 2) * count,
            sized_by=("tuning.candidates",),
            survivors=survivors,
        )

    def _candidates(self, terms: Terms) -> int:
        listed = terms.tuning.weights
        return len(listed) if listed else max(terms.tuning.candidates, len(terms.members) + 2)
