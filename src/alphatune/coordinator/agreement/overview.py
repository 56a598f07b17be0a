"""The agreed schema beside what each member holds."""

from dataclasses import dataclass

from alphatune.coordinator.agreement.base import Comparison, Profiles
from alphatune.coordinator.agreement.forms import FORMS
from alphatune.coordinator.agreement.kinds import KINDS
from alphatune.schema import Profile, Schema


@dataclass(frozen=True)
class Overview:
    members: list[str]
    rows: Comparison
    targets: list[Comparison]
    inputs: list[Comparison]

    @property
    def header(self) -> list[str]:
        """The titles of a comparison's cells."""
        return ["", "agreed", *self.members]

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        """The whole overview as a header and rows of text."""
        return self.header, [row.cells for row in (self.rows, *self.targets, *self.inputs)]


def describe(profiles: Profiles, schema: Schema) -> Overview:
    return Overview(
        members=sorted(profiles),
        rows=Comparison.of("rows", "train/validation/test", profiles, _counts),
        targets=KINDS[schema.kind].compare(profiles, schema),
        inputs=FORMS[schema.form].compare(profiles, schema),
    )


def _counts(profile: Profile) -> str:
    return f"{profile.rows.train:,}/{profile.rows.validation:,}/{profile.rows.test:,}"
