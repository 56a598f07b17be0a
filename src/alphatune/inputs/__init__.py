"""The forms of input, by the name that `Schema.form` gives. `inputs.form` says what each must provide."""

from pydantic import JsonValue

from alphatune.inputs import images, table, tensors, tokens
from alphatune.inputs.form import InputForm
from alphatune.terms import TaskTerms

# A source has the first form that can read it, so a new one goes at the top.
FORMS: dict[str, InputForm] = {
    "tokens": tokens.FORM,
    "images": images.FORM,
    "tensors": tensors.FORM,
    "table": table.FORM,
}


def model_for(task: TaskTerms, form: str) -> str:
    return task.model or FORMS[form].default_model


def options_for(task: TaskTerms, form: str) -> dict[str, JsonValue]:
    """What the model's factory is given, besides the shape of the inputs and the number of outputs."""
    if task.hidden is None or model_for(task, form) != "mlp":
        return task.model_options
    return {"hidden": list(task.hidden), **task.model_options}
