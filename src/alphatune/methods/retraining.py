"""The appraisals that weigh coalitions' models, by training them or by estimating them to first order."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from alphatune.errors import InputError
from alphatune.mechanism import coalitions
from alphatune.mechanism.coalitions import Coalition, Contrasts
from alphatune.mechanism.randomness import stream
from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS
from alphatune.methods.workload import AppraisalMethod, Workload, held_for_each_run
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins
from alphatune.wording import counted

MAX_COALITIONS = 5_000


def trained_coalitions(members: Coalition, contrasts: Contrasts) -> list[Coalition]:
    """The coalitions that have a model, the reference first. The empty one's model stays untrained."""
    return list(dict.fromkeys([members, *coalitions.involved(contrasts)]))


def _workload(
    terms: Terms, scored: range, contrasts: Contrasts, description: str, most_trained: int | None = None
) -> Workload:
    """`description` may hold `{models}`."""
    trained = trained_coalitions(terms.members, contrasts)
    models = sum(map(bool, trained))

    def requests(t: int) -> dict[str, int]:
        return {"train": most_trained or len(trained), "compare": len(terms.members) * (t in scored)}

    held = held_for_each_run(terms) * models + (
        most_trained * len(terms.members) if most_trained else 2 * models
    )
    return Workload(
        description.format(models=counted(models, "model")), models, requests, held, contrasts=contrasts
    )


class Exact(AppraisalMethod):
    def workload(self, terms: Terms, plugins: Plugins) -> Workload:
        shadows = counted(len(terms.members), "shadow")
        description = f"trains the reference and {shadows}"
        probes = self.probes(terms)
        workload = _workload(
            terms,
            self.scored_rounds(terms),
            coalitions.leave_one_out(terms.members),
            description,
            probes and 1 + probes,
        )
        return replace(workload, probes=probes)

    def probes(self, terms: Terms) -> int:
        return 0


class Probe(Exact):
    def probes(self, terms: Terms) -> int:
        """With as many probes as a shadow has members, probing is exact."""
        return min(terms.appraisal.probes, len(terms.members) - 1)


class Shapley(AppraisalMethod):
    meaning = AppraisalMethod.meaning + ", averaged over the orders in which members could join"

    def problems(self, terms: Terms) -> Iterator[str]:
        n = len(terms.members)
        if (visited := min(1 << n, n * terms.appraisal.permutations)) > MAX_COALITIONS:
            yield (
                f"appraisal.permutations: Shapley appraisal would train up to {visited:,} models, and the "
                f'limit is {MAX_COALITIONS:,}; lower this key or use method "probe"'
            )

    def workload(self, terms: Terms, plugins: Plugins) -> Workload:
        """Every coalition is trained when there are no more of them than sampling could visit."""
        members, permutations = terms.members, terms.appraisal.permutations
        if 1 << len(members) <= len(members) * permutations:
            return _workload(
                terms,
                self.scored_rounds(terms),
                coalitions.shapley(members),
                "trains {models}, for every coalition",
            )
        sampled = coalitions.sampled_shapley(members, permutations, stream(terms.seed, "permutations"))
        which = f"the coalitions of {counted(permutations, 'permutation')}"
        workload = _workload(terms, self.scored_rounds(terms), sampled, f"trains {{models}}, for {which}")
        return replace(workload, sized_by=("appraisal.permutations",))


class Custom(AppraisalMethod):
    """The user's own function of the members and a random generator, which returns the contrasts."""

    meaning = AppraisalMethod.meaning + ", as a weighted sum over coalitions"

    def workload(self, terms: Terms, plugins: Plugins) -> Workload:
        name = terms.appraisal.method
        function = plugins.find(name)
        try:
            contrasts = _checked(terms.members, function(terms.members, stream(terms.seed, "coalitions")))
        except Exception as error:  # The function is the user's code, and may raise anything.
            raise InputError(
                f'appraisal.method: "{name}" fails: {type(error).__name__}: {error}. It is called with the '
                "members and a random generator, and returns a weight by member and then by coalition"
            ) from error
        return _workload(
            terms, self.scored_rounds(terms), contrasts, "trains {models}, for the coalitions that it weighs"
        )


def _checked(members: Coalition, given: Mapping[str, Mapping[Coalition, float]]) -> Contrasts:
    if sorted(given) != list(members):
        raise ValueError(f"it values {sorted(given)}, and the members are {list(members)}")
    contrasts: Contrasts = {name: {} for name in members}
    for name, contrast in contrasts.items():
        for coalition, weight in given[name].items():
            if isinstance(coalition, str) or not set(coalition) <= set(members):
                raise ValueError(f"{coalition!r} is not a tuple of members")
            key = tuple(sorted(set(coalition)))
            contrast[key] = contrast.get(key, 0.0) + float(weight)
        # Weights that do not cancel would put a member's raw score into the ledger, which all may read.
        if not abs(math.fsum(contrast.values())) < 1e-9 * math.fsum(map(abs, contrast.values())) < math.inf:
            raise ValueError(f"the weights for {name} must be finite, not all zero, and sum to zero")
    if (count := len(coalitions.involved(contrasts))) > MAX_COALITIONS:
        raise ValueError(f"it needs {count:,} models, and the limit is {MAX_COALITIONS:,}")
    return contrasts


class FirstOrder(AppraisalMethod):
    caveat = (
        "Money rests on first-order appraisal, an estimate that can be far from what retraining would "
        'show on a neural network. Set appraisal.method to "probe" or "exact" before anyone pays.'
    )
    allows_clipping = False
    without_buffers = "the first-order recursion follows parameters alone"

    def problems(self, terms: Terms) -> Iterator[str]:
        appraisal, training = terms.appraisal, terms.training
        if appraisal.metric != "loss":
            yield (
                f'appraisal.metric: this appraisal needs the gradient of "loss", not {appraisal.metric}; '
                'remove this key or set appraisal.method = "probe"'
            )
        hyperparameters = training.hyperparameters()
        plain = not SERVER_OPTIMIZERS[training.server].moments
        uncovered = {
            'optimizer = "sgd"': training.optimizer != "sgd",
            'server = "fedavg"': not plain,
            "server_lr = 1": plain and training.server_lr != 1,
            "momentum = 0": training.optimizer == "sgd" and hyperparameters.momentum,
            "proximal = 0": hyperparameters.proximal,
            "clip = 0": hyperparameters.clip,
        }
        # The value may be a default, which cannot be removed, so the advice gives the one to set.
        for setting in filter(uncovered.get, uncovered):
            yield (
                f"training.{setting.split()[0]}: the first-order recursion follows plain SGD steps merged by "
                f'plain FedAvg; set training.{setting} or appraisal.method = "probe"'
            )

    def workload(self, terms: Terms, plugins: Plugins) -> Workload:
        n, scored = len(terms.members), self.scored_rounds(terms)
        return Workload(
            "trains the reference and estimates the shadows",
            models=1,
            requests=lambda t: {"train": 1, "project": n * (t in scored)},
            models_held=7 * n,
            tangents=n - 1,
        )
