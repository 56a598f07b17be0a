"""A model file, open for use: its predictions, and its export in forms that other programs read."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alphatune.errors import InputError
from alphatune.extras import import_extra
from alphatune.records import files
from alphatune.records.model_card import ModelCard, OwnerData, read_card
from alphatune.serving import earlier_models
from alphatune.serving.stored_models import Which, find_model, owner_data_in
from alphatune.tasks import KINDS
from alphatune.terms.plugins import Plugins
from alphatune.terms.values import StrPath
from alphatune.wording import listing

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor, nn

    from alphatune.learners.network.network import Network
    from alphatune.tasks.scores import Thresholds


Factory = str | Callable[..., Any]


@dataclass(frozen=True)
class Exportable:
    path: Path
    """The model file."""
    card: ModelCard
    network: "Callable[[], Network]"
    """It is built only for a form that needs it."""
    thresholds: "Thresholds"
    like: Any
    """Data whose spelling of the columns' names is wanted, if any."""
    query: str | None
    own: OwnerData

    def write(self, path: Path, content: bytes | str) -> None:
        """A member's own model is for its owner alone, and a shared one follows the umask."""
        files.write_atomically(path, content, private=bool(self.card.owner))


@dataclass(frozen=True)
class Exported:
    """What was written, and how to use it."""

    path: Path
    inputs: Sequence[tuple[str, str, str]] = ()
    """The name, the type and shape, and the meaning of each of a graph's inputs."""
    outputs: Sequence[str] = ()
    notes: Sequence[str] = ()


def write_export(model: Exportable, out: Path) -> Exported:
    is_adapters = KINDS[model.card.data_schema.kind].has_base_model
    if is_adapters and out.suffix.lower() not in ("", ".json"):
        raise InputError(
            f"{out}: a language model is exported as PEFT adapters; name a folder, with no suffix"
        )
    if out.suffix.lower() not in WRITERS or not (out.suffix or is_adapters):
        endings = listing([suffix for suffix in WRITERS if suffix]).replace(" and ", " or ")
        raise InputError(f"{out}: the name of an export ends in {endings}")
    if out.suffix and out.is_dir():
        raise InputError(f"{out} is a directory; choose the name of a file")
    return WRITERS[out.suffix.lower()](model, out)


def _write_onnx(model: Exportable, out: Path) -> Exported:
    for package in ("onnx", "onnxruntime", "onnxscript"):
        import_extra(package, "onnx", "export to ONNX")
    from alphatune.serving import onnx
    from alphatune.serving.prediction import column_titles

    schema = model.card.data_schema
    onnx.require_exportable(schema)
    titles = {} if model.like is None else column_titles(schema, model.like, model.query, model.own)
    written = onnx.export(model.network(), model.card, model.thresholds, titles, model.own)
    model.write(out, written.SerializeToString())
    inputs = [(i.name, onnx.type_of(i), i.doc_string) for i in written.graph.input]
    own = f"This model was fitted to the rows of {model.card.owner}, and can reveal something about them."
    notes = [*written.doc_string.splitlines(), *([own] if model.card.owner else [])]
    return Exported(out, inputs, [each.name for each in written.graph.output], notes)


def _write_description(model: Exportable, out: Path) -> Exported:
    if out.exists() and not earlier_models.is_description(out):
        raise InputError(f"{out} exists and describes no model; choose another name")
    model.write(out, earlier_models.describe(model.path).model_dump_json(indent=2))
    return Exported(
        out, notes=["It holds no weights. A member that lacks the model names it in task.start_from."]
    )


def _write_adapters(model: Exportable, out: Path) -> Exported:
    from alphatune.learners.network.language import PEFT_FILES, peft_files

    if out.exists() and not (out.is_dir() and {path.name for path in out.iterdir()} <= {*PEFT_FILES}):
        raise InputError(f"{out} is a file or holds other files; choose a new folder for the adapters")
    for name, content in peft_files(model.network().module).items():
        model.write(out / name, content)
    tokens = model.card.data_schema.tokens
    assert tokens
    usage = f"Load {tokens.base_model}, and then the adapters with `PeftModel.from_pretrained(base, folder)`."
    return Exported(out, notes=[usage, "Adapters can repeat the texts that they were trained on."])


WRITERS: Mapping[str, Callable[[Exportable, Path], Exported]] = {
    ".onnx": _write_onnx,
    "": _write_adapters,
    ".json": _write_description,
}


class TrainedModel:
    """A network together with the preparation of its inputs, its classes and its thresholds."""

    def __init__(
        self,
        path: Path,
        factory: Factory | None = None,
        folder: Path = Path(),
        base_model: StrPath | None = None,
        owner_data: OwnerData | None = None,
    ) -> None:
        """`folder` is where a text encoder or a base model is looked for, if its path is relative.

        With a member's `owner_data`, a shared model reads new rows as that member writes them.
        """
        self.path, self._factory, self._folder = path.absolute(), factory, folder.absolute()
        self._base_model = os.fspath(base_model) if base_model else None
        self._card = read_card(path).with_base_at(self._base_model)
        self._own = owner_data or self._card.owner_data

    def __repr__(self) -> str:
        kind = self._card.data_schema.kind
        return f"TrainedModel(path={str(self.path)!r}, model={self._card.model!r}, kind={kind!r})"

    @property
    def classes(self) -> Mapping[str, object]:
        """What `predict` gives for each class, by the members' spelling of it. Other kinds have none."""
        from alphatune.serving.prediction import predicted_classes

        return predicted_classes(self._card)

    @property
    def module(self) -> "nn.Module":
        """The network in evaluation mode. It takes what `prepare` gives, or is a `PeftModel`."""
        return self._network.module

    def prepare(self, data: Any, **reading: Any) -> "Tensor":
        """The rows of `data` as the network receives them, in order. The arguments are those of `predict`."""
        from alphatune.serving.prediction import prepared

        return prepared(self._card.data_schema, data, **self._reading(reading)).take(slice(None))

    def predict(
        self,
        data: Any,
        *,
        recall: float | None = None,
        precision: float | None = None,
        threshold: float | None = None,
        allow_unusual: bool = False,
        **reading: Any,
    ) -> "pd.DataFrame":
        """A `prediction` column, and for classes a `probability_CLASS` column each, or the kind's own.

        The column `task.id` comes first, if `data` has it. `data` is anything that a member's data may be,
        with or without the label. Many rows that do not fit the model are refused, unless `allow_unusual`.
        `recall`, `precision` or `threshold` moves the model's threshold. `reading` takes a member's
        `query`, `encoding`, `delimiter`, `decimal`, `dates`, `sheet`, `rename` and `missing`, and as
        `encoder` the hub name or folder of a text encoder that has moved.
        """
        from alphatune.serving.prediction import predict, thresholds_for

        card = self._card
        thresholds = thresholds_for(card.data_schema, card.decision, recall, precision, threshold)
        reading = self._reading(reading)
        return predict(self._network, card, data, thresholds, allow_unusual=allow_unusual, **reading)

    def export(
        self,
        out: StrPath,
        *,
        like: Any = None,
        query: str | None = None,
        recall: float | None = None,
        precision: float | None = None,
        threshold: float | None = None,
    ) -> Exported:
        """Write the model for other programs, in the form that the suffix of `out` names.

        An `.onnx` file takes raw columns and gives those of `predict`, by the threshold chosen here. Its
        inputs have the columns' names in lower case, or as the data `like` spells them, which `query`
        selects if it is a database. A name without a suffix is a folder for a language model's adapters,
        which PEFT loads.
        """
        from alphatune.serving.prediction import thresholds_for

        card = self._card
        thresholds = thresholds_for(card.data_schema, card.decision, recall, precision, threshold)
        model = Exportable(self.path, card, lambda: self._network, thresholds, like, query, self._own)
        return write_export(model, Path(out))

    def _reading(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"folder": self._folder, "own": self._own, **given}

    @cached_property
    def _network(self) -> "Network":
        from alphatune.learners.network.model_file import open_model

        factory = Plugins(Path.cwd()).find(self._factory) if isinstance(self._factory, str) else self._factory
        return open_model(self.path, factory, self._folder, self._base_model)[0]


def load_model(
    source: StrPath,
    which: Which | None = None,
    factory: Factory | None = None,
    *,
    member: str | None = None,
    base_model: StrPath | None = None,
) -> TrainedModel:
    """The model in a model file, or one of those in a run directory or a deployed member's directory.

    In a directory it is by default the `member`'s personal model, and otherwise the delivered one. A custom
    model needs its `factory`, since a file never causes an import. `base_model` is the hub name or folder
    of a language model's base, if that is not where the market file named it.
    """
    path = find_model(Path(source), which, member)
    own = owner_data_in(Path(source), member) if Path(source).is_dir() else None
    return TrainedModel(path, factory, base_model=base_model, owner_data=own)
