"""A private member's secret, its log of what it has spent, and the ε that the log adds up to.

The secret and the log stay on its own disk. The ε comes from the privacy-loss distributions of Google's
`dp-accounting`.
"""

import math
import os
import secrets
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from filelock import FileLock

from alphatune.errors import InputError, RunError
from alphatune.frozen import Frozen
from alphatune.protocol import codec
from alphatune.protocol.messages import Answer, Digest
from alphatune.records import files
from alphatune.schema.profile import Budget, Noise

_GRID = 4e-4
"""The accountant's grid of privacy losses, as a share of the budget. It rounds ε up, never down."""

SECRET, NOISE, LOG, EXTENT = "secret", "noise.json", "spent.jsonl", "extent.json"
LOST_SECRET = (
    "{} has lost the secret that it began this market with. Restore the folder `privacy` in its own folder, "
    "or start a new market, which spends its budget again"
)
_SECRET_BYTES = 32


class Sums(Frozen):
    """Some sums of clipped rows, each with Gaussian noise of its own."""

    parts: tuple[str, ...]
    """The parts of the member's rows that the sums are taken over. A row lies in exactly one part."""
    rate: float
    """The chance that each of those rows is in one sum, independently of all else."""
    noise: float
    """The deviation of the noise, over the clip."""
    count: int


def epsilon_of(released: Iterable[Sums], budget: Budget) -> float:
    """The ε at the budget's δ of the part that has spent most. A row is only in its own part's sums."""
    by_part: dict[str, Counter[tuple[float, float]]] = {}
    for sums in released:
        for part in sums.parts:
            by_part.setdefault(part, Counter())[sums.rate, sums.noise] += sums.count
    return max((_composed(tuple(sorted(own.items())), budget) for own in by_part.values()), default=0.0)


@cache
def _composed(counts: tuple[tuple[tuple[float, float], int], ...], budget: Budget) -> float:
    import dp_accounting as dp

    # The neighbour of a data set has a blank in place of one row, so the number of rows is the same.
    accountant = dp.pld.PLDAccountant(dp.NeighboringRelation.REPLACE_SPECIAL, _GRID * budget.epsilon)
    # Sums over all rows compose exactly into one, whose 1/σ² is the sum of theirs.
    if precision := math.fsum(count / noise**2 for (rate, noise), count in counts if rate == 1):
        accountant.compose(dp.GaussianDpEvent(precision**-0.5))
    for (rate, noise), count in counts:
        if rate < 1:
            accountant.compose(dp.PoissonSampledDpEvent(rate, dp.GaussianDpEvent(noise)), count)
    return float(accountant.get_epsilon(budget.delta))


class AnotherAnswer(RunError):
    """A request that is in the log now gets an answer that is not."""


class Spending(Frozen):
    """A line of the log: the noisy sums behind one answer, written before the answer left."""

    use: str
    round: int
    asked: Digest
    answer: Digest
    """The digests of the request and of the answer."""
    sums: tuple[Sums, ...]


class _Extent(Frozen):
    """How far the log had come when an answer last left. It is kept apart, so that lost lines show."""

    size: int
    sha256: Digest

    @staticmethod
    def of(log: bytes) -> "_Extent":
        return _Extent(size=len(log), sha256=files.sha256(log))


def new_secret() -> bytes:
    return secrets.token_bytes(_SECRET_BYTES)


def read_secret(home: Path) -> bytes | None:
    """The secret that a member keeps in its folder, if it has one."""
    path = home / files.PRIVACY / SECRET
    if not path.is_file():
        return None
    if len(secret := path.read_bytes()) != _SECRET_BYTES:
        raise InputError(f"{path} is damaged; restore it from your backup, or start a new market")
    return secret


class Account:
    """Only `open` makes its files. If they are lost later, the member stops and does not count from zero."""

    def __init__(self, member: str, home: Path) -> None:
        self._member, self._folder = member, home / files.PRIVACY
        self._parsed: tuple[bytes, tuple[Spending, ...]] = b"", ()

    def open(self, secret: bytes, noise: Noise) -> None:
        """Start the account, or see that it is still this member's. The secret is written last."""
        path, written = self._folder / NOISE, noise.model_dump_json(indent=2)
        if not (kept := read_secret(self._folder.parent)):
            if (self._folder / LOG).exists() and self.lines():
                raise InputError(LOST_SECRET.format(self._member))
            self._parsed = b"", ()
            files.make_folder(self._folder.parent)
            self._note_extent()
            (self._folder / LOG).touch(0o600)
            files.write_atomically(path, written)
            files.write_atomically(self._folder / SECRET, secret)
        elif kept != secret:
            raise InputError(f"{self._folder} holds another secret than {self._member} began with; run again")
        elif not self.lines():
            files.write_atomically(path, written)
        elif path.read_text() != written:
            raise InputError(
                f"{self._member} began with the budget and noise in {path}, and its budget, "
                "its rows or the terms have changed since; put them back, or start a new market"
            )

    def lines(self) -> tuple[Spending, ...]:
        """A torn last line is passed over, as the answer that it began to record never left.

        The file is read each time, since another process may have added to it, but no line is parsed twice.
        """
        path, (known, lines) = self._folder / LOG, self._parsed
        try:
            extent = _Extent.model_validate_json((self._folder / EXTENT).read_bytes())
            whole = b"".join(path.read_bytes().rpartition(b"\n")[:2])
            if not whole.startswith(known) or _Extent.of(whole[: extent.size]) != extent:
                raise ValueError("it has lost lines that it had")
            lines += tuple(map(Spending.model_validate_json, whole[len(known) :].split(b"\n")[:-1]))
        except (FileNotFoundError, ValueError) as error:
            raise self._unknown(f"{path} is missing, damaged or shorter than {EXTENT} records") from error
        self._parsed = whole, lines
        return lines

    def require_at_least(self, answers: int) -> None:
        """Refuse an older copy of the whole account, which agrees with itself."""
        if (logged := len(self.lines())) < answers:
            raise self._unknown(f"{self._folder / LOG} holds {logged:,} of the {answers:,} answers given")

    def _unknown(self, cause: str) -> RunError:
        return RunError(
            f"{cause}, so {self._member} cannot tell what it has spent and will send nothing more; "
            f"restore the folder `{files.PRIVACY}` as it last was"
        )

    def _note_extent(self) -> None:
        files.write_atomically(self._folder / EXTENT, _Extent.of(self._parsed[0]).model_dump_json())

    def charge(self, spending: Spending, most: int) -> None:
        """Log an answer that is about to leave, unless it is one of that use too many. A repeat is free."""
        with FileLock(self._folder / ".lock", mode=0o600):
            same_use = [line for line in self.lines() if line.use == spending.use]
            if earlier := next(
                (line for line in same_use if (line.round, line.asked) == (spending.round, spending.asked)),
                None,
            ):
                if earlier.answer != spending.answer:
                    raise AnotherAnswer(
                        f"{self._member} now gets another answer to a request that it has answered, and the "
                        "two together could give rows away. Go on with the machine, the packages and the "
                        "model's code that it began with"
                    )
                self._note_extent()  # A crash may have come between the line and its note.
                return
            if len(same_use) >= most:
                raise RunError(
                    f"{self._member} has spent its privacy budget for {spending.use}, which provides for "
                    f"{most} answers, and refuses another"
                )
            with (self._folder / LOG).open("r+b") as file:
                file.seek(file.read().rfind(b"\n") + 1)
                file.write(spending.model_dump_json().encode() + b"\n")
                file.truncate()
                file.flush()
                os.fsync(file.fileno())
            self.lines()
            self._note_extent()

    def has_logged(self, answer: Answer) -> bool:
        return codec.digest(answer) in (line.answer for line in reversed(self.lines()))

    def spent(self, budget: Budget, first: int | None = None) -> Budget:
        """What the log adds up to, or its `first` lines, rounded up."""
        self.require_at_least(first or 0)
        released = [sums for line in self.lines()[:first] for sums in line.sums]
        exact = epsilon_of(released, budget)
        rounded = math.ceil(1e4 * exact) / 1e4
        return Budget(epsilon=rounded if rounded <= budget.epsilon else exact, delta=budget.delta)
