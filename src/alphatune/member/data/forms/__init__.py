"""The table of input forms at the member."""

from collections.abc import Collection

from alphatune.member.data.forms.base import InputForm
from alphatune.member.data.forms.images import ImageForm
from alphatune.member.data.forms.table import TableForm
from alphatune.member.data.forms.tensors import TensorForm
from alphatune.member.data.forms.tokens import TokenForm
from alphatune.member.data.table import Table

FORMS: dict[str, InputForm] = {
    "tokens": TokenForm(),
    "images": ImageForm(),
    "tensors": TensorForm(),
    "table": TableForm(),
}


def form_of(table: Table, ignored: Collection[str] = ()) -> str:
    """The name of the first form that holds the table's inputs."""
    return next(name for name, form in FORMS.items() if form.holds(table, ignored))
