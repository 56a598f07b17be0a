"""In-run appraisal, which credits each update of some short pilots as they train."""

import math
from collections.abc import Iterator

from alphatune.mechanism.credit import STEPS_KEPT
from alphatune.methods.workload import AppraisalMethod, Workload, held_for_each_run
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins
from alphatune.wording import counted

_FEWEST_ROUNDS = 8


class InRun(AppraisalMethod):
    meaning = (
        "how truly one member's updates pointed toward a lower validation {metric} at another, on a scale "
        "from −1 to 1"
    )
    stops_early = True

    def problems(self, terms: Terms) -> Iterator[str]:
        keys = terms.appraisal
        if keys.metric != "loss":
            yield (
                f'appraisal.metric: in-run appraisal needs the gradient of "loss", not {keys.metric}; '
                'remove this key or set appraisal.method = "probe"'
            )
        if keys.rounds and keys.rounds > terms.rounds:
            yield f"appraisal.rounds: a pilot cannot have more than the market's rounds = {terms.rounds}"

    def pilots(self, terms: Terms) -> int:
        return terms.appraisal.folds

    def rounds(self, terms: Terms) -> int:
        """The first pilot goes on to be the FedAvg model, unless that would give away what is for sale."""
        return self.settled_rounds(terms)[-1] if terms.is_for_sale else terms.rounds

    def settled_rounds(self, terms: Terms) -> range:
        """Benefit is recorded once, when the pilots end."""
        last = terms.appraisal.rounds or min(terms.rounds, max(_FEWEST_ROUNDS, math.ceil(terms.rounds / 4)))
        return range(last, last + 1)

    def credited_rounds(self, terms: Terms) -> range:
        return range(1, self.settled_rounds(terms).stop)

    def scored_rounds(self, terms: Terms) -> range:
        return range(0)

    def binding(self, terms: Terms) -> dict[str, str]:
        bound = {
            "the free model": "the pilot, as there is an ask or a price"
            if terms.is_for_sale
            else "FedAvg, as there is no ask or price"
        }
        if terms.training.early_stopping and self.rounds(terms) > self.settled_rounds(terms)[-1]:
            reports = "bounded" if terms.rules.rule.clips_reports else "unbounded"
            bound["FedAvg's early stopping"] = f"on {reports} reports of {terms.tuning.metric}"
        return bound

    def workload(self, terms: Terms, plugins: Plugins) -> Workload:
        pilots, last, n = self.pilots(terms), self.settled_rounds(terms)[-1], len(terms.members)
        description = f"trains {counted(pilots, 'pilot')} for {counted(last, 'round')}"
        if self.rounds(terms) > last:
            description += ", and the first goes on as FedAvg"
        later = {"train": 1, "evaluate": int(terms.training.early_stopping)}
        return Workload(
            description,
            pilots,
            lambda t: {"train": pilots, "pilot-gradient": pilots} if t <= last else later,
            models_held=pilots * (2 * n + held_for_each_run(terms) + 3 * min(STEPS_KEPT, last - 1)) + 4 * n,
            sized_by=("appraisal.folds",),
            gradients=True,
        )
