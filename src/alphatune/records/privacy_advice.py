"""What a message must say of a private market before anyone answers it by running the market again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from alphatune.errors import AlphatuneError, InputError, VerificationError
from alphatune.records import files
from alphatune.terms import Terms

_AGAIN = "spends the privacy budget again"


def cost_of_new_run(terms: Terms) -> str:
    """The sentence that gives what two markets on these terms spend, with any that they start from."""
    assert terms.privacy
    epsilon, delta = 2 * terms.privacy.epsilon, 2 * terms.privacy.delta
    if earlier := terms.task.start and terms.task.start.spent:
        epsilon, delta = epsilon + earlier.epsilon, delta + earlier.delta
    return (
        f"A run that starts afresh {_AGAIN}, for a total of up to ε = {epsilon:g} at δ = {delta:g} "
        f"for each {'group' if terms.task.group else 'row'}, and reports only its own part"
    )


def free_repeat(terms: Terms) -> str:
    """The sentences that say how a private market on one machine is run again for nothing."""
    return (
        f"To spend no more privacy in a new directory, first copy the folder `{files.MEMBERS}` into it, and "
        "keep the market and the bids as they were: the members then repeat the answers that they gave. "
        f"{cost_of_new_run(terms)}"
    )


@contextmanager
def warning_of_new_run(terms: Terms | None, has_spent: Callable[[], bool], *, local: bool) -> Iterator[None]:
    """An error within says what starting afresh would cost, once some of the budget is spent."""
    try:
        yield
    except AlphatuneError as error:
        if terms and terms.privacy and _AGAIN not in str(error) and has_spent():
            is_damage = local and isinstance(error, VerificationError)
            _add(error, free_repeat(terms) if is_damage else cost_of_new_run(terms))
        raise


def _add(error: AlphatuneError, advice: str) -> None:
    if isinstance(error, InputError):
        error.args = error.problems = (*error.problems, advice)
    else:
        error.args = (f"{str(error).removesuffix('.')}. {advice}",)
