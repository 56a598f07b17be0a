from dataclasses import dataclass, field

import pytest

from alphatune.api.local_run import open_local
from alphatune.api.market import resolved
from alphatune.report.display import Display
from tests.evidence import loans


@dataclass
class Watched:
    """A federation that keeps every reply."""

    inner: object
    replies: list = field(default_factory=list)

    def ask(self, tasks):
        for reply in self.inner.ask(tasks):
            self.replies.append(reply)
            yield reply


@pytest.fixture(scope="session")
def lent(tmp_path_factory):
    """The finished market of loans, with the first member's file and all that the members said."""
    folder = tmp_path_factory.mktemp("loans")
    loans.loans(1, 900, has_own_columns=True).to_csv(folder / "a.csv", index=False)
    market = loans.market(folder / "a.csv", **loans.OWN_KEYS)
    with open_local(market) as local:
        watched = Watched(local.context.federation)
        result = local.through(lambda _: watched).run(
            folder / "run", resolved(market).offers(), None, Display()
        )
    return result, folder / "a.csv", [*local.context.profiles.values(), *watched.replies]
