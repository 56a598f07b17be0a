"""How the inputs of each form are agreed."""

from alphatune.coordinator.agreement.base import SchemaPart
from alphatune.coordinator.agreement.forms.images import ImageInputs
from alphatune.coordinator.agreement.forms.table import TableInputs
from alphatune.coordinator.agreement.forms.tensors import TensorInputs

FORMS: dict[str, SchemaPart] = {"images": ImageInputs(), "tensors": TensorInputs(), "table": TableInputs()}
