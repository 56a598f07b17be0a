"""What would fail later fails in `check`, in our words and with the remedy."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import alphatune
from tests.markets import market, member_data
from tests.member import forms
from tests.member.forms import Ending, two_classes

PLAIN = Ending(nn.Identity())


def branching(logits):
    return logits if logits.sum() > -1e9 else -logits


REFUSED = {
    "no logits": (
        Ending(lambda z: {"last_hidden_state": z, "pooled": z}),
        {},
        "last_hidden_state.*needs a head",
    ),
    "nothing returned": (Ending(lambda z: None), {}, "must return its logits"),
    "second argument": (forms.Masked(4, 2), {}, r"one float32 tensor of shape \(rows, 4\).*such as a mask"),
    "unpooled": (Ending(lambda z: z[:, None].expand(-1, 5, -1)), {}, "pool any other axis"),
    "fixed batch": (Ending(lambda z: z.view(30, 2)), {}, "batches of 32 fails.*a batch of any size"),
    "hard decision": (Ending(lambda z: (z > 0).float()), {}, "must be differentiable"),
    "infinite": (Ending(lambda z: z / 0), {}, "not finite before any training"),
    "infinite gradient": (Ending(lambda z: z + (z * 0).sqrt()), {}, "not finite in the first training step"),
    "complex": (nn.Linear(4, 2, dtype=torch.cfloat), {}, "view_as_complex"),
    "growing buffer": (forms.Growing, {}, "changes its size.*final size"),
    "tokens as floats": (forms.embedded, {}, "token ids as a torch tensor of integers"),
    "unknown parameter": (
        lambda num_classes: nn.Linear(4, num_classes),
        {},
        "num_classes.*task.model_options",
    ),
    "no sigmoid": (Ending(nn.Identity(), width=1), {"task.loss": nn.BCELoss()}, "Add `nn.Sigmoid`"),
    "unsaved tensor": (forms.RandomFeatures, {}, "other outputs once it is saved.*register_buffer"),
    "detached": (forms.DetachedWhenEvaluated(4, 2), {}, "differentiable in evaluation mode"),
    "untransformable": (Ending(branching), {"appraisal.method": "first-order"}, 'appraisal.method = "probe"'),
    "float loss": (PLAIN, {"task.loss": lambda z, y: functional.cross_entropy(z, y).item()}, "leave out"),
    "loss of three": (PLAIN, {"task.loss": nn.TripletMarginLoss()}, "Wrap it in a function of those two"),
    "loss by class": (PLAIN, {"task.loss": lambda z, y: z.mean(dim=0)}, "one number, or one for each row"),
    "loss of a batch": (PLAIN, {"task.loss": lambda z, y: z[y == 0].mean()}, "some rows on their own"),
    "class with arguments": (PLAIN, {"task.loss": nn.AdaptiveLogSoftmaxWithLoss}, "name an instance"),
    "metric by row": (
        PLAIN,
        {"appraisal.metric": lambda z, y: z[:, 0], "appraisal.direction": "minimize"},
        "appraisal.metric fails.*must return one number",
    ),
}


@pytest.mark.parametrize(("model", "keys", "said"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_work_is_refused_with_the_remedy(model, keys, said):
    with pytest.raises(alphatune.InputError, match=said):
        alphatune.check(two_classes(model, keys))


def test_a_step_that_the_market_never_takes_is_not_asked_of_the_model(tmp_path):
    keys = {"appraisal.method": "probe", "tuning.method": "halving", "tuning.candidates": 3, "rounds": 2}
    assert alphatune.run(two_classes(forms.DetachedWhenEvaluated(4, 2), keys), tmp_path).payments["a"] >= 0


def test_a_token_that_only_the_test_rows_hold_is_found_before_the_bids():
    members = {
        name: {key: (forms.tokens(x), y) for key, (x, y) in member_data(i, classes=(0, 1)).items()}
        for i, name in enumerate("ab")
    }
    members["b"]["test"][0][-1, 0] = 8
    with pytest.raises(alphatune.InputError, match="b: the model fails on its rows"):
        alphatune.check(market({"task.model": forms.embedded}, members))
