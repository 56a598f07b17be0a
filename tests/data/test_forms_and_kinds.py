"""The tables of input forms and task kinds, whose halves lie in layers that cannot import each other."""

from typing import get_args

import numpy as np
import pytest
import torch

from alphatune import inputs
from alphatune import tasks as agreed_kinds
from alphatune.schema import MAX_CLASSES
from tests.data.consortium import agreed, patients

LABELS = np.arange(20) % 2
EXAMPLES = {
    "images": (np.zeros((20, 4, 4), np.uint8), LABELS),
    "tensors": (torch.ones(20, 3), LABELS),
    "table": patients(),
}


def test_every_layer_knows_the_same_forms_and_tries_them_in_the_same_order():
    assert list(INPUT_FORMS) == list(inputs.FORMS) == list(agreed_forms.FORMS)


def test_every_layer_knows_the_same_kinds():
    assert set(TASK_KINDS) == set(tmp_label_kinds.KINDS) == set(agreed_kinds.KINDS) == set(get_args(Kind))


@pytest.mark.parametrize("form", EXAMPLES)
def test_a_schema_is_plausible_only_for_its_own_form_and_within_the_limits(form):
    market = agreed(EXAMPLES[form])
    schema, profile = market.schema, market.profiles["a"]
    assert schema.form == profile.form == form
    suited = [name for name, data in EXAMPLES.items() if schema.is_plausible_for(agreed(data).profiles["a"])]
    assert suited == [form]
    for excess in ({"input_shape": (3, 5000, 5000)}, {"classes": ("a",) * (MAX_CLASSES + 1)}):
        assert not schema.model_copy(update=excess).is_plausible_for(profile)
