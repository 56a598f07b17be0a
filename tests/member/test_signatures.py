"""Models and losses work in the forms in which people write them."""

import math
from dataclasses import make_dataclass
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional

import alphatune
from alphatune.api.local_run import open_local
from alphatune.member import rounds
from alphatune.protocol.messages import PilotGradient, Train
from alphatune.torch_runtime import repeatable
from tests.markets import appraised, blobs
from tests.member import forms
from tests.member.forms import Ending, bce, two_classes

NEW_ROWS, NEW_LABELS = blobs(9, classes=(0, 1))


def outcome(folder, model, keys=None, **changes):
    """What a member makes of a model: its benefit from a pilot's update, its loss, and its predictions."""
    with open_local(two_classes(model, keys, **changes)) as local, repeatable(1):
        learner = local.engine.members["a"].learner
        update = rounds.train(learner, Train(model=learner.initial, pilot=0), 1).update
        trained = update.applied_to(learner.initial)
        gradient = rounds.pilot_gradient(learner, PilotGradient(model=trained, pilot=0)).gradient
        loss = learner.scorer().score("loss", learner.scorer().predict(trained))
        folder.mkdir(exist_ok=True)
        (folder / "model.safetensors").write_bytes(learner.spec.export(trained))
    opened = alphatune.load_model(folder / "model.safetensors", factory=model if callable(model) else None)
    rows = changes.get("inputs", torch.clone)(NEW_ROWS)
    predicted = [opened.predict(some).iloc[:, -1] for some in (rows[:1], rows)]
    return [float(gradient @ update.delta), loss, *predicted[0], *predicted[1]]


def about(expected, rounding=1e-5):
    """Benefit comes first. It rests on a search for offsets, whose last steps rounding can decide."""
    benefit, *others = expected
    return [pytest.approx(benefit, rel=1e-3), *(pytest.approx(each, abs=rounding) for each in others)]


@pytest.fixture(scope="module")
def two_logits(tmp_path_factory):
    return outcome(tmp_path_factory.mktemp("run"), Ending(nn.Identity()))


@pytest.fixture(scope="module")
def one_logit(tmp_path_factory):
    """The meaning of one logit z, written out as the two logits (0, z)."""
    return outcome(tmp_path_factory.mktemp("run"), Ending(lambda z: functional.pad(z, (1, 0)), width=1))


WRAPPERS = {
    "tuple": lambda z: (z, z.mean()),
    "list": lambda z: [z],
    "dict": lambda z: {"hidden": z * 2, "logits": z},
    "dict of one": lambda z: {"out": z},
    "attribute": lambda z: SimpleNamespace(logits=z),
    "dataclass": make_dataclass("Output", ["scores"]),
    "squeezed": torch.squeeze,
    "pooled maps": lambda z: z[:, :, None, None],
    "log softmax": nn.LogSoftmax(dim=1),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_logits_count_the_same_however_they_are_wrapped(wrap, two_logits, tmp_path):
    assert outcome(tmp_path, Ending(wrap)) == about(two_logits)


CROSS_ENTROPIES = {
    "class": nn.CrossEntropyLoss,
    "import path": "torch.nn:CrossEntropyLoss",
    "without its log softmax": nn.NLLLoss(),
    "with its parts": lambda z, y: (functional.cross_entropy(z, y), {"note": 1}),
    "by name": lambda z, y: {"loss": functional.cross_entropy(z, y)},
    "one-hot, by cell": lambda z, y: -2 * y * z.log_softmax(dim=1),
    "weights in double": nn.CrossEntropyLoss(weight=torch.ones(2, dtype=torch.float64)),
}


@pytest.mark.parametrize("loss", CROSS_ENTROPIES.values(), ids=CROSS_ENTROPIES)
def test_cross_entropy_counts_the_same_however_it_is_written(loss, two_logits, tmp_path):
    found = outcome(tmp_path, Ending(nn.Identity()), {"task.loss": loss})
    assert found == about(two_logits)


BINARY = {
    "built-in loss": (nn.Identity(), None),
    "flat": (torch.flatten, nn.BCEWithLogitsLoss()),
    "targets made a column": (nn.Identity(), lambda z, y: bce(z, y.float().unsqueeze(1))),
    "outputs squeezed": (nn.Identity(), lambda z, y: bce(z.squeeze(), y.float())),
    "targets as indices": (nn.Identity(), lambda z, y: bce(z[:, 0], torch.tensor([0.0, 1.0])[y])),
    "cross-entropy": (nn.Identity(), nn.CrossEntropyLoss()),
    "sigmoid": (nn.Sigmoid(), None),
    "sigmoid and its loss": (lambda z: z.sigmoid().squeeze(), nn.BCELoss()),
}


@pytest.mark.parametrize(("last", "loss"), BINARY.values(), ids=BINARY)
def test_one_output_for_two_classes_counts_as_the_logits_0_and_z(last, loss, one_logit, tmp_path):
    assert outcome(tmp_path, Ending(last, width=1), {"task.loss": loss}) == about(one_logit)


PROBABILITIES = {
    "softmax": (nn.Softmax(dim=1), None),
    "softmax, as skorch trains it": (nn.Softmax(dim=1), nn.NLLLoss),
    "softmax and a logarithm": (nn.Softmax(dim=1), lambda p, y: functional.nll_loss(p.log(), y)),
    "softmax by another route": (lambda z: z.log_softmax(dim=1).exp(), None),
    "log softmax": (nn.LogSoftmax(dim=1), lambda logs, y: functional.nll_loss(logs, y)),
    "sigmoid for each class": (nn.Sigmoid(), None),
}


@pytest.mark.parametrize(("last", "loss"), PROBABILITIES.values(), ids=PROBABILITIES)
def test_probabilities_count_as_the_logits_behind_them(last, loss, two_logits, tmp_path):
    assert outcome(tmp_path, Ending(last), {"task.loss": loss}) == about(two_logits, 1e-4)


def test_a_whole_market_on_one_probability_settles_as_it_does_on_two_logits(tmp_path):
    padded, sigmoid = (
        alphatune.run(two_classes(Ending(last, width=1), {"task.loss": loss}), tmp_path / name)
        for name, (last, loss) in {
            "padded": (lambda z: functional.pad(z, (1, 0)), None),
            "sigmoid": BINARY["sigmoid and its loss"],
        }.items()
    )
    assert sigmoid.benefit[1][0] == pytest.approx(padded.benefit[1][0], abs=1e-4)
    assert sigmoid.scores["a"]["delivered"] == pytest.approx(padded.scores["a"]["delivered"], abs=1e-4)


@pytest.mark.parametrize(
    ("model", "keys", "warned"),
    [
        (Ending(nn.Softmax(dim=1)), {}, False),
        (Ending(lambda z: z / 100 + 0.3), {}, False),
        (Ending(nn.ReLU(), width=1), {"task.kind": "regression"}, True),
    ],
)
def test_a_last_layer_that_keeps_the_model_from_its_task_draws_a_warning(model, keys, warned):
    plan = alphatune.check(two_classes(model, keys))
    assert any("The model ends in" in warning for warning in plan.agreed.warnings) == warned


@pytest.mark.filterwarnings("error:Using a target size")
def test_a_regressions_loss_that_makes_a_column_of_its_targets_is_not_broadcast(tmp_path):
    plain, column = (
        outcome(
            tmp_path / name,
            Ending(nn.Identity(), width=1),
            {"task.kind": "regression", "task.loss": loss},
            labels=lambda x, _: x[:, 0],
        )
        for name, loss in {"plain": None, "own": lambda z, y: functional.mse_loss(z, y.view(-1, 1))}.items()
    )
    assert column == about(plain)


def test_sparse_gradients_and_narrow_tokens_change_nothing(tmp_path):
    plain = outcome(tmp_path / "plain", forms.embedded, inputs=forms.tokens)
    narrow = partial(forms.tokens, dtype=torch.uint8)
    sparse = outcome(tmp_path / "sparse", partial(forms.embedded, sparse=True), inputs=narrow)
    assert sparse == about(plain)


@pytest.mark.parametrize("model", ["linear", lambda: nn.LazyLinear(2)], ids=["built in", "lazy"])
def test_whole_numbers_reach_a_dense_model_as_floats(model, tmp_path):
    whole = outcome(tmp_path / "whole", model, inputs=forms.tokens)
    assert whole == outcome(tmp_path / "floats", model, inputs=lambda x: forms.tokens(x).float())


MODULES = {
    "extra state": lambda: forms.Noted(4, 2),
    "sparse buffer": forms.Graph,
    "checkpointed": lambda: forms.Checkpointed(nn.Linear(4, 4), nn.Linear(4, 2)),
    "scripted": lambda: torch.jit.script(nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 2))),
    "data parallel": lambda: nn.DataParallel(nn.Linear(4, 2)),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 2)),
}


@pytest.mark.filterwarnings("ignore:None of the inputs", "ignore::DeprecationWarning")
@pytest.mark.parametrize("model", MODULES.values(), ids=MODULES)
def test_an_unusual_module_learns_and_its_file_predicts(model, tmp_path):
    result = alphatune.run(two_classes(model, {"training.lr": 0.5, "appraisal.rounds": 1}), tmp_path)
    assert (result.predict(NEW_ROWS)["prediction"].astype(int) == NEW_LABELS.numpy()).mean() > 0.8


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_ready_made_module_under_weight_norm_can_be_copied(tmp_path):
    ready = nn.utils.weight_norm(Ending(None).layer)
    assert outcome(tmp_path, ready)[1] < math.log(2)


@pytest.mark.parametrize("curvature", ["outer-product", "hessian"])
@pytest.mark.parametrize("model", [forms.Recurrent, forms.Attending], ids=["lstm", "attention"])
def test_first_order_appraisal_finds_the_sign_of_exact_benefit_through_fused_layers(
    model, curvature, tmp_path
):
    keys = {"appraisal.curvature": curvature, "rounds": 1, "training.steps": 1, "training.lr": 0.02}
    keys |= {"training.clip": 0}
    estimate, exact = (
        appraised(
            two_classes(model, keys | {"appraisal.method": method}), tmp_path / method
        ).appraisal.benefit
        for method in ("first-order", "exact")
    )
    assert estimate[1][0] == pytest.approx(exact[1][0], rel=0.3)


def test_a_recurrent_models_validation_gradient_avoids_cudnn_which_refuses_it_in_evaluation_mode():
    seen = set()

    def watched():
        net = forms.Recurrent()
        net.register_forward_pre_hook(
            lambda net, _: seen.add((net.training, torch.is_grad_enabled(), torch.backends.cudnn.enabled))
        )
        return net

    alphatune.check(two_classes(watched))
    assert {(False, True, False), (True, True, True)} <= seen and torch.backends.cudnn.enabled
