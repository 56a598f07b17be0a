"""The `[audit]` table, which says what each party keeps so that tasks can be replayed."""

from typing import Literal

from alphatune.frozen import Frozen
from alphatune.terms.values import Word


class AuditTerms(Frozen):
    keep: Word[Literal["none", "requests", "all"]] = "none"

    @property
    def keeps_requests(self) -> bool:
        return self.keep != "none"

    @property
    def keeps_answers(self) -> bool:
        return self.keep == "all"
