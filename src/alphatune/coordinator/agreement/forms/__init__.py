"""How the inputs of each form are agreed."""

from alphatune.coordinator.agreement.base import SchemaPart
from alphatune.coordinator.agreement.forms.images import ImageInputs
from alphatune.coordinator.agreement.forms.table import TableInputs
from alphatune.coordinator.agreement.forms.tensors import TensorInputs
from alphatune.coordinator.agreement.forms.tokens import TokenInputs

FORMS: dict[str, SchemaPart] = {
    "tokens": TokenInputs(),
    "images": ImageInputs(),
    "tensors": TensorInputs(),
    "table": TableInputs(),
}
