"""The market file that `init` writes, with what it takes from an earlier market and declares for privacy."""

import json
import math
import os
import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from alphatune.api import starts
from alphatune.errors import InputError
from alphatune.inputs import model_for
from alphatune.records.store import read_agreement
from alphatune.schema import Schema, fold
from alphatune.serving import earlier_models
from alphatune.serving.earlier_models import EarlierModel
from alphatune.tasks import KINDS
from alphatune.terms import TaskTerms
from alphatune.terms.database import Database, Source
from alphatune.terms.keys import PrivacyTerms
from alphatune.terms.values import is_import_path
from alphatune.wording import listing

_CARRIED_OVER = {"classes", "group", "time", "id", "keep", "event_values", "weight", "text"}
"""The keys of the earlier market file that its schema does not settle."""

PRIVATE_CAUTION = (
    "The classes, ranges, categories and periods were proposed from the members' files. They are public "
    "terms and have no privacy, so replace them with what is known without the rows."
)
_DEVIATIONS = 3

RESERVE = 100
USUAL_BASE_MODEL = "distilbert/distilgpt2"
_MANY_CLASSES = 32
_LONGEST_SUBJECT = 100
_USUAL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

_TEMPLATE = """\
# See the plan and its cost with `alphatune check`, then settle the market with `alphatune run`.

name = {name}  # shown on every page and invoice
# contract = "agreement.pdf"  # its SHA-256 enters the terms, which `alphatune terms` puts into plain words
preset = "recommended"  # or "paper"
seed = 0
rounds = {rounds}

[task]
{task}
{privacy}
[rules]
currency = "USD"
# The reserve is the least price of a licence, whenever a seller's ask is met. It also sets how much influence
# a bid buys: with {count} members, spending {halfway} alone goes about halfway to full control of the model.
# Set it to about a tenth of what a better model is worth to a typical member.
reserve = "{reserve}.00"

# Paths are relative to this file. Each member's rows are split about 60/20/20 into training, validation
# and test rows, unless it also has `validation` and `test` files. Nobody pays until somebody bids.
# An ask is the least that a member must earn, before any fee, to train beyond the pilot. Once anybody asks,
# the model has one price, and a member adds a `limit`: the most that it will pay in all. A bid buys influence
# over the model.
# For its invoices, give each member a `legal_name`, an `address` and a `tax_id`.
{members}"""


@dataclass(frozen=True)
class ProposedStart:
    source: Path
    earlier: EarlierModel

    @staticmethod
    def read(source: Path) -> "ProposedStart":
        if not source.exists():
            raise InputError(f"{source}: there is no such run directory or model file. Check the path.")
        return ProposedStart(source, earlier_models.read(source))

    def keys(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The keys of `[task]`: those that the user has `given`, and otherwise the earlier market's."""
        recorded, defaults = read_agreement(self.source), TaskTerms()
        carried = recorded.terms.task.model_dump(include=_CARRIED_OVER) if recorded and recorded.terms else {}
        schema = self.earlier.data_schema
        carried |= {"encoder": schema.encoder.name} if schema.encoder else {}
        if KINDS[schema.kind].has_base_model:
            assert schema.tokens
            carried["base_model"] = schema.tokens.base_model
        stated = {key: value for key, value in given.items() if value != getattr(defaults, key)}
        keys = starts.inheriting(carried | stated, self.earlier)
        keys["pinned_schema"] = keys.pop("schema")
        return keys | {"start": self.earlier.start}


@dataclass
class Declarations:
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """The columns that have no private form."""


def proposed_budget(epsilon: float) -> PrivacyTerms:
    try:
        return PrivacyTerms(epsilon=epsilon)
    except ValidationError as error:
        raise InputError(
            f"epsilon: {error.errors()[0]['msg'].removeprefix('Input ')}, not {epsilon}"
        ) from None


def propose_declarations(schema: Schema, unsigned: Collection[str] = ()) -> Declarations:
    """Ranges are round numbers, which say less than the mean and deviation that they come from.

    That of an `unsigned` column never starts below 0.
    """
    found = Declarations(
        {} if schema.classes else {schema.label: _round(schema.target_mean, schema.target_scale)}
    )
    for feature in schema.features:
        if feature.kind == "number":
            found.ranges[feature.name] = _round(feature.mean, feature.scale)
        elif feature.categories:
            found.categories[feature.name] = feature.categories
        elif feature not in schema.text_features:
            found.left_out.append(feature.name)
    for name, (low, high) in found.ranges.items():
        if fold(name) in unsigned:
            found.ranges[name] = max(0.0, low), high
    return found


def _round(mean: float, scale: float) -> tuple[float, float]:
    digits = -math.floor(math.log10(_DEVIATIONS * scale))
    low, high = (10.0**digits * (mean + sign * _DEVIATIONS * scale) for sign in (-1, 1))
    return round(math.floor(low) / 10**digits, digits), round(math.ceil(high) / 10**digits, digits)


@dataclass
class Proposal:
    """What is known of the members' files so far. Columns are named as their owners name them."""

    task: TaskTerms
    members: Mapping[str, Source]
    reading: Mapping[str, str | None]
    """The keys that say how every member's file is read."""
    start: ProposedStart | None = None
    ignored: dict[str, str] = field(default_factory=dict)
    """The columns to leave out, each with the reason."""
    renames: dict[str, dict[str, str]] = field(default_factory=dict)
    """By member, the market's name for each column that it calls something else."""
    unlabelled: int = 0
    unsigned: frozenset[str] = frozenset()
    """The folded names of the columns that hold no negative number."""
    schema: Schema | None = None
    privacy: PrivacyTerms | None = None

    @property
    def _is_text_alone(self) -> bool:
        return KINDS[self.task.kind].labels_are_inputs

    @property
    def _name(self) -> str:
        """What is learnt and the present quarter, which tells the market from the next one."""
        labels, today = listing(self.task.label_columns, 3), date.today()
        subject = "A language model" if self._is_text_alone else f"Predicting {labels}"
        printable = "".join(letter if letter.isprintable() else " " for letter in subject[:_LONGEST_SUBJECT])
        return f"{printable}, {today.year} Q{(today.month + 2) // 3}"

    def text(self, out: Path) -> str:
        lines = self._language_lines() if self._is_text_alone else self._label_lines()
        return _TEMPLATE.format(
            name=_toml(self._name),
            rounds=KINDS[self.task.kind].defaults.rounds,
            task="\n".join([*self._start_lines(out), *lines, *self._column_lines()]),
            privacy="".join(f"{line}\n" for line in self._privacy_lines()),
            count=len(self.members),
            halfway=f"{RESERVE * len(self.members):,}",
            reserve=RESERVE,
            members="\n".join(
                _member_table(name, path, out, self.reading, self.renames.get(name, {}))
                for name, path in self.members.items()
            ),
        )

    def _start_lines(self, out: Path) -> list[str]:
        if not self.start:
            return []
        model, source = self.start.earlier.start.model, _toml(_path_from(out, self.start.source))
        lines = [f"start_from = {source}  # its model, columns and classes go on"]
        if is_import_path(model):
            lines.append(
                f"# model = {_toml(model)}  # the earlier model's code; uncomment it if you trust it"
            )
        return lines

    def _privacy_lines(self) -> list[str]:
        """The end of `[task]`, its declarations, and `[privacy]`."""
        if not self.privacy:
            return []
        lines = ["", *(f"# {line}" for line in textwrap.wrap(PRIVATE_CAUTION, 100))]
        if self.start:  # The earlier schema is the declaration.
            lines = []
        elif schema := self.schema:
            found = propose_declarations(schema, self.unsigned)
            if schema.is_image:
                lines.append(f"image_size = {max(schema.input_shape[1:])}")
            if schema.classes and not self.task.classes:
                lines += ["[task.classes]", *(f"{_toml(name)} = {_toml(name)}" for name in schema.classes)]
            lines += ["[task.ranges]", *(f"{_toml(n)} = {[*bounds]}" for n, bounds in found.ranges.items())]
            lines += ["[task.categories]", *(f"{_toml(n)} = {_toml(v)}" for n, v in found.categories.items())]
        return [
            *lines,
            "",
            "[privacy]  # for each row over the whole market; a member's table may set a lower epsilon",
            f"epsilon = {self.privacy.epsilon}",
            f"delta = {self.privacy.delta}  # keep it well under one over a member's rows",
        ]

    def _language_lines(self) -> list[str]:
        task, tokens = self.task, self.schema.tokens if self.schema else None
        return [
            f'kind = "{task.kind}"  # adapters learn to continue the text, which needs no label',
            f"base_model = {_toml(str(task.base_model))}  # a folder, or a name on the Hugging Face hub",
            *([] if self.start else ['model = "lora"  # or "package.module:factory"']),
            *([f"max_tokens = {tokens.max_tokens}  # a longer text is cut into passages"] if tokens else []),
            *([f"weight = {_toml(task.weight)}  # how much each row counts"] if task.weight else []),
        ]

    def _label_lines(self) -> list[str]:
        """Every party is sent the file, so the comments of a private market count no rows."""
        task, schema = self.task, self.schema
        others = ", ".join(_toml(kind) for kind in KINDS if kind != task.kind)
        lines = [f"label = {_toml(task.label)}", f'kind = "{task.kind}"  # or {others}']
        if task.event:
            lines.append(f"event = {_toml(task.event)}  # whether the event was seen")
        if task.event_values:
            lines.append(f"event_values = {_toml(task.event_values)}  # any other value counts as censored")
        lines += self._count_lines()
        if schema and schema.horizons:
            times = ", ".join(f"{time:.10g}" for time in schema.horizons)
            lines.append(f"horizons = [{times}]  # the times at which survival is predicted")
        if task.weight:
            lines.append(f"weight = {_toml(task.weight)}  # how much each row counts")
        if schema and not self.start:
            lines.append(
                f'model = "{_model_for(task, schema)}"  # linear, mlp, cnn, or "package.module:factory"'
            )
        if task.classes:
            pairs = ", ".join(f"{_toml(name)} = {_toml(labels)}" for name, labels in task.classes.items())
            lines.append(f"classes = {{ {pairs} }}")
        elif schema and not self.privacy and 0 < len(schema.classes) <= 20:
            lines.append(f"# The classes are {_toml(schema.classes)}. To merge some, set `classes`.")
        if schema and schema.has_rare_class and schema.positive is not None:
            share, name = min(schema.class_counts) / sum(schema.class_counts), schema.classes[schema.positive]
            rarity = "" if self.privacy else f", which {share:.1%} of the rows have"
            lines += [
                f"positive = {_toml(name)}  # the class to flag{rarity}",
                "# A member flags by its best F1, unless its table sets a `recall` or a `precision`.",
            ]
        if self.unlabelled:
            count = "" if self.privacy else f": {self.unlabelled:,}"
            lines.append(f'missing_labels = "skip"  # leaves out the rows with no label{count}')
        return lines

    def _count_lines(self) -> list[str]:
        """A private market has only the normal distribution."""
        lines, task, schema = [], self.task, self.schema
        agreed = schema.distribution if schema and schema.has_log_link and not self.privacy else None
        if distribution := task.distribution or agreed:
            choices = '"poisson" for a count, "tweedie" for an amount that is often 0, or "normal"'
            lines.append(f'distribution = "{distribution}"  # {choices}')
        if task.exposure is not None:
            meaning = 'the label is proportional to it; "" if there is none'
            lines.append(f"exposure = {_toml(task.exposure)}  # {meaning}")
        elif agreed and not self.start:
            lines.append(
                '# exposure = "years_insured"  # a column to which the label is proportional, if any'
            )
        return lines

    def _column_lines(self) -> list[str]:
        lines = []
        if self.task.columns:
            lines.append(f"columns = {_toml(self.task.columns)}  # the files have no header")
        if self.task.categorical:
            lines.append(f"categorical = {_toml(self.task.categorical)}  # codes")
        if self.task.text:
            lines.append(f"text = {_toml(self.task.text)}  # read as free text")
        if self.task.encoder:
            lines.append(f"encoder = {_toml(self.task.encoder)}  # a frozen model that embeds the text")
        elif self.task.text and not self._is_text_alone:
            lines.append(f'# encoder = "{_USUAL_ENCODER}"  # for English; without one, words are hashed')
        lines += self._role_lines()
        entries = [f"    {_toml(title)},  # {reason}" for title, reason in self.ignored.items()]
        leaks = "" if self._is_text_alone else " Add any that is known only after the label is."
        lines.append(f"# Columns that the model must not see.{leaks}")
        return [*lines, "ignore = [", *entries, "]"] if entries else [*lines, "ignore = []"]

    def _role_lines(self) -> list[str]:
        meanings = {
            "group": 'keeps the rows that share it in one split; "" if they are unrelated',
            "time": 'the latest rows are held out; "" to split at random',
            "held_out_from": "where the validation rows and the test rows begin",
            "id": "never learnt from, and copied into predictions",
            "keep": "known before the label is, though they look like leaks",
        }
        stated = {key: getattr(self.task, key) for key in meanings}
        return [
            f"{key} = {_toml(value)}  # {meanings[key]}"
            for key, value in stated.items()
            if value not in (None, ())
        ]


def _model_for(task: TaskTerms, schema: Schema) -> str:
    """For text alone in many classes, the narrow layers of the MLP lose more than they gain."""
    is_text = schema.features and schema.features == schema.text_features
    return "linear" if is_text and len(schema.classes) > _MANY_CLASSES else model_for(task, schema.form)


def model_from(out: Path, model: str | os.PathLike[str]) -> str:
    """A pretrained model as the market file names it: a folder by its path, and any other as it is given."""
    return _path_from(out, Path(model)) if os.path.isdir(model) else os.fspath(model)  # noqa: PTH112


def _path_from(out: Path, path: Path) -> str:
    # Folders are resolved first, since `..` in the file would be followed from behind any link.
    real = path.absolute().parent.resolve() / path.name
    try:
        return Path(os.path.relpath(real, out.absolute().parent.resolve())).as_posix()
    except ValueError:  # On another drive.
        return real.as_posix()


def _member_table(
    name: str, source: Source, out: Path, how: Mapping[str, str | None], renames: Mapping[str, str]
) -> str:
    if isinstance(source, Database):
        data = _path_from(out, source.file) if source.file else source.url_to_write(name)
        # Only some suffixes tell that a file is a database.
        where = {"data": f"sqlite:///{data}" if source.file and source.url else data, "query": source.query}
    else:
        where = {"data": _path_from(out, source)}
    keys = {**where, **how, "bid": "0.00", "ask": "0.00"}
    lines = [f"{key} = {_toml(value)}\n" for key, value in keys.items() if value is not None]
    if renames:
        pairs = ", ".join(f"{_toml(old)} = {_toml(new)}" for old, new in renames.items())
        lines.insert(1, f"rename = {{ {pairs} }}  # the other members' names for these columns\n")
    return f"[members.{_toml(name)}]\n" + "".join(lines)


def _toml(value: str | Sequence[str]) -> str:
    """JSON's strings and lists are TOML's, except that TOML also wants DEL escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
