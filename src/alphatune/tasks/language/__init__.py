"""Language modelling, in which adapters on `task.base_model` learn to continue a text.

The targets are the inputs, so the kind has nothing of its own to agree.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from alphatune.problems import Problems
from alphatune.schema import Profile, Schema
from alphatune.tasks.kind import KindDefaults, TaskKind
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles, mean_and_deviation


class NextTokens:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        return {}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterable[str]:
        return ()

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        agreed = f"tokens in a row, up to {schema.input_shape[0] - 1:,}"
        return [Comparison.of(schema.label, agreed, profiles, lambda p: mean_and_deviation(p.target))]


def _problems(task: TaskTerms) -> Iterator[str]:
    if not task.base_model:
        yield 'task.base_model: name the folder or the hub model to adapt, such as "distilbert/distilgpt2"'
    if len(task.text) > 1:
        yield "task.text: a language model reads one column; join the texts, or choose one"
    if task.label != "label":
        yield "task.label: a language model has no label; name its column in task.text"
    for key in (key for key in ("loss", "encoder") if getattr(task, key)):
        yield f"task.{key}: a language model has its own; remove this key"


KIND = TaskKind(
    __name__,
    NextTokens(),
    metrics=("loss", "perplexity"),
    headline=lambda _: "perplexity",
    loss_meaning=(
        "Loss measures how surprised a model is by each token of a text, and is not an amount of money."
    ),
    models=("lora",),
    own_keys=("base_model", "max_tokens"),
    problems=_problems,
    inherited_keys=lambda schema: {"text": schema.label, "max_tokens": schema.input_shape[0] - 1},
    labels_are_inputs=True,
    weighs_rows=True,
    has_base_model=True,
    # Adapters learn in a few costly passes, and then overfit.
    defaults=KindDefaults(
        rounds=8,
        most_pilot_rounds=4,
        always={
            "task": {"missing_labels": "skip"},
            "training": {"optimizer": "adamw", "batch_size": 8, "clip": 1.0},
        },
    ),
)
