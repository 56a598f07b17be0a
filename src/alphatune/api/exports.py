"""Writing a model in a form that other programs read. The suffix of the file chooses the form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alphatune.api import earlier_models
from alphatune.errors import InputError
from alphatune.extras import import_extra
from alphatune.records import files
from alphatune.wording import listing

if TYPE_CHECKING:
    from alphatune.member.learning.kinds.base import Thresholds
    from alphatune.member.learning.model_file import ModelCard
    from alphatune.member.learning.network import Network


@dataclass(frozen=True)
class Exportable:
    path: Path
    """The model file."""
    card: "ModelCard"
    network: "Callable[[], Network]"
    """It is built only for a form that needs it."""
    thresholds: "Thresholds"
    like: Any
    """Data whose spelling of the columns' names is wanted, if any."""


@dataclass(frozen=True)
class Exported:
    """What was written, and how to use it."""

    path: Path
    inputs: Sequence[tuple[str, str, str]] = ()
    """The name, the type and shape, and the meaning of each of a graph's inputs."""
    outputs: Sequence[str] = ()
    notes: Sequence[str] = ()


def export(model: Exportable, out: Path) -> Exported:
    is_adapters = bool(model.card.data_schema.tokens)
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
    from alphatune.member.onnx_export import whole
    from alphatune.member.prediction import column_titles

    schema = model.card.data_schema
    whole.require_exportable(schema)
    titles = {} if model.like is None else column_titles(schema, model.like)
    written = whole.export(model.network(), schema, model.card.edition, model.thresholds, titles)
    files.write_atomically(out, written.SerializeToString())
    inputs = [(i.name, whole.type_of(i), i.doc_string) for i in written.graph.input]
    own = f"This is the own model of {model.card.owner}, which was fitted to its rows."
    notes = [*written.doc_string.splitlines(), *([own] if model.card.owner else [])]
    return Exported(out, inputs, [each.name for each in written.graph.output], notes)


def _write_description(model: Exportable, out: Path) -> Exported:
    if out.exists() and not earlier_models.is_description(out):
        raise InputError(f"{out} exists and describes no model; choose another name")
    files.write_atomically(out, earlier_models.describe(model.path).model_dump_json(indent=2))
    return Exported(
        out, notes=["It holds no weights. A member that lacks the model names it in task.start_from."]
    )


def _write_adapters(model: Exportable, out: Path) -> Exported:
    from alphatune.member.language.adapters import PEFT_FILES, peft_files

    if out.exists() and not (out.is_dir() and {path.name for path in out.iterdir()} <= {*PEFT_FILES}):
        raise InputError(f"{out} is a file or holds other files; choose a new folder for the adapters")
    for name, content in peft_files(model.network().module).items():
        files.write_atomically(out / name, content)
    tokens = model.card.data_schema.tokens
    assert tokens
    usage = f"Load {tokens.base_model}, and then the adapters with `PeftModel.from_pretrained(base, folder)`."
    return Exported(out, notes=[usage, "Adapters can repeat the texts that they were trained on."])


WRITERS: Mapping[str, Callable[[Exportable, Path], Exported]] = {
    ".onnx": _write_onnx,
    "": _write_adapters,
    ".json": _write_description,
}
