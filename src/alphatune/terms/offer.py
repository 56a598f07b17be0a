"""A member's sealed offer."""

from alphatune.frozen import Frozen, unless_default
from alphatune.wording import listing


class Offer(Frozen):
    """Each amount is in its one written form."""

    bid: str
    """What the member offers its helpers for influence over the model."""
    limit: str | None = unless_default(None)
    """The most that it will pay in all. Without one, that follows from the bid."""
    ask: str | None = unless_default(None)
    """The least that it must earn to train, if that is lower than its opening ask in the terms."""

    def __str__(self) -> str:
        stated = {"a limit": self.limit, "a bid": self.bid, "an ask": self.ask}
        return listing([f"{name} of {amount}" for name, amount in stated.items() if amount is not None])
