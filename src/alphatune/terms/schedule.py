"""What the terms imply about the models to be trained, before any data is read."""

from alphatune.mechanism import coalitions, halving
from alphatune.mechanism.randomness import stream
from alphatune.terms.keys import Terms


def shapley_is_exhaustive(terms: Terms) -> bool:
    """Whether there are no more coalitions in all than sampling could visit."""
    n = len(terms.members)
    return 1 << n <= n * terms.appraisal.permutations


def contrasts(terms: Terms) -> coalitions.Contrasts:
    """Which coalitions' scores make up each member's benefit."""
    if terms.appraisal.method != "shapley":
        return coalitions.leave_one_out(terms.members)
    if shapley_is_exhaustive(terms):
        return coalitions.shapley(terms.members)
    rng = stream(terms.seed, "permutations")
    return coalitions.sampled_shapley(terms.members, terms.appraisal.permutations, rng)


def candidate_count(terms: Terms) -> int:
    listed = terms.tuning.weights
    return len(listed) if listed else max(terms.tuning.candidates, len(terms.members) + 2)


def bracket(terms: Terms) -> dict[int, int]:
    """Halving's survivors, by the round after which they are chosen."""
    tuning = terms.tuning
    return halving.schedule(candidate_count(terms), tuning.rate, terms.rounds, tuning.eliminate_after)
