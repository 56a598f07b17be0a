"""The three ways in which alphatune fails. Each message is written for the user and needs no traceback."""

OUT_OF_MEMORY = (
    "this machine ran out of memory; free some, or use a smaller model, a smaller training.batch_size or "
    "fewer workers"
)


class AlphatuneError(Exception):
    """The base of every error that alphatune raises on purpose."""


class InputError(AlphatuneError, ValueError):
    """A market file, data file or argument is wrong. `problems` lists all that was found."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class RunError(AlphatuneError):
    """A run stopped before it settled, and nobody pays."""


class VerificationError(AlphatuneError):
    """The records of a run are damaged or disagree with each other."""
