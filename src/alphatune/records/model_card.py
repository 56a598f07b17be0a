"""The card in a model file, which says how to build the network and prepare its inputs."""

from pathlib import Path
from typing import Any, Literal

import safetensors
from pydantic import JsonValue, ValidationError, model_validator

from alphatune.errors import InputError
from alphatune.frozen import Frozen, stored_as, unless_default
from alphatune.records.ledger import unreadable
from alphatune.records.released.cards import migrate_card
from alphatune.schema import Profile, Schema, fold
from alphatune.schema.notation import DateOrder
from alphatune.schema.thresholds import Decision
from alphatune.schema.usual import Usual
from alphatune.tasks import KINDS
from alphatune.terms import MemberConfig

CARD_KEY = "alphatune"
_WHICH_FILES = "Give a run directory, or a model file from one, such as model.safetensors"


class OwnerData(Frozen):
    """How a member writes its data. Its own models hold this, so that they read new rows in the same way."""

    rename: dict[str, str] = unless_default({})
    missing: dict[str, tuple[str, ...]] | tuple[str, ...] = unless_default(())
    decimal: Literal[".", ","] | None = unless_default(None)
    dates: DateOrder | None = unless_default(None)
    usual: dict[str, Usual] = unless_default({})
    """What is usual in its columns, where a declared or an earlier schema does not cover that."""

    @staticmethod
    def of(config: MemberConfig, profile: Profile, schema: Schema) -> "OwnerData":
        usual = {
            feature.name: view.usual
            for feature in schema.features
            if (view := profile.columns.get(feature.name))
            and view.usual
            and Usual.at_any([feature.usual, view.usual]) != feature.usual
        }
        return OwnerData(
            rename=config.rename,
            missing=config.missing or (),
            decimal=config.decimal,
            dates=config.dates,
            usual=usual,
        )

    def codes_in(self, column: str) -> tuple[str, ...]:
        """The member's codes for a missing cell in the column that has this name in the schema."""
        if isinstance(self.missing, tuple):
            return self.missing
        names = {column, *(fold(old) for old, new in self.rename.items() if fold(new) == column)}
        return tuple(code for name, codes in self.missing.items() if fold(name) in names for code in codes)


class ModelCard(Frozen):
    """What a model file says of itself: all that `predict` needs."""

    format: Literal[2] = 2
    model: str
    options: dict[str, JsonValue]
    data_schema: Schema = stored_as("agreed")
    reads_probabilities: bool = unless_default(True)
    """Whether a module that ends in a softmax or a sigmoid is taken to give probabilities, and not logits."""
    types_classes: bool = unless_default(True)
    """Whether a predicted class is a number or a Boolean where every class is written as one."""
    decision: Decision | None = unless_default(None)
    """The thresholds of a member's own model."""
    owner: str | None = unless_default(None)
    """The member whose personal or solo model this is."""
    owner_data: OwnerData = unless_default(OwnerData())
    private_columns: int = unless_default(0)
    """How many of the schema's last columns only the owner has."""
    checksum: str | None = unless_default(None)
    """A SHA-256 of the tensors and of the card's text before this field, to show damage to a lone file."""

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        return migrate_card(stored) if isinstance(stored, dict) and stored.get("format") == 1 else stored

    @property
    def shared_schema(self) -> Schema:
        """The market's schema, which the network was built for."""
        schema, count = self.data_schema, self.private_columns
        return schema.with_features(schema.features[:-count]) if count else schema

    def with_base_at(self, base_model: str | None) -> "ModelCard":
        """The card of a language model whose base is now under this name, if one is given."""
        if not base_model:
            return self
        if not (tokens := self.data_schema.tokens):
            raise InputError("base_model: only a language model has one, and this is another kind of model")
        moved = tokens.model_copy(update={"base_model": base_model})
        return self.model_copy(update={"data_schema": self.data_schema.model_copy(update={"tokens": moved})})


def card_text(path: Path) -> str:
    """The card exactly as it is stored."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text: str | None = (file.metadata() or {}).get(CARD_KEY)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is not a model file, or is cut short or damaged. {_WHICH_FILES}") from error
    if text is None:
        raise InputError(f"{path} holds tensors, but no schema to prepare its inputs by. {_WHICH_FILES}")
    return text


def read_card(path: Path) -> ModelCard:
    try:
        card = ModelCard.model_validate_json(card_text(path))
    except ValidationError as error:
        raise InputError(unreadable(path, error)) from error
    if (kind := card.data_schema.kind) not in KINDS:
        raise InputError(f"{path} is for the kind of task {kind!r}, which is not known; upgrade alphatune")
    return card
