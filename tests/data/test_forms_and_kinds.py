"""Each form of input and each kind of task is one folder, with the same parts."""

from importlib import import_module

import numpy as np
import pytest
import torch

from alphatune import inputs, tasks
from alphatune.inputs.reading import reader_for
from alphatune.schema import MAX_CLASSES
from alphatune.tasks.labels import labels_for
from alphatune.tasks.scores import scores_for
from tests.data.consortium import agreed, patients

LABELS = np.arange(20) % 2
EXAMPLES = {
    "images": (np.zeros((20, 4, 4), np.uint8), LABELS),
    "tensors": (torch.ones(20, 3), LABELS),
    "table": patients(),
}


def test_every_form_has_its_reader_and_its_identity():
    for name, form in inputs.FORMS.items():
        assert reader_for(name).holds
        assert import_module(f"{form.package}.identity").parts


def test_every_kind_has_its_labels_and_its_scores():
    assert all(labels_for(kind).read and scores_for(kind) for kind in tasks.KINDS)


@pytest.mark.parametrize("form", EXAMPLES)
def test_a_schema_is_plausible_only_for_its_own_form_and_within_the_limits(form):
    market = agreed(EXAMPLES[form])
    schema, profile = market.schema, market.profiles["a"]
    assert schema.form == profile.form == form
    suited = [name for name, data in EXAMPLES.items() if schema.is_plausible_for(agreed(data).profiles["a"])]
    assert suited == [form]
    assert not inputs.FORMS[form].allows_shape((3, 5000, 5000), profile)
    assert not schema.model_copy(update={"classes": ("a",) * (MAX_CLASSES + 1)}).is_plausible_for(profile)
