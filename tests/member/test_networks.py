"""Every part of a module travels, merges and is saved as the manual says."""

from itertools import permutations

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import alphatune
from alphatune.coordinator.aggregation import ServerState, WeightedMean, server_update
from alphatune.coordinator.appraisal import retraining
from alphatune.learners.network.built_in import cnn
from alphatune.learners.network.network import Network
from alphatune.protocol.model import Model, Update
from alphatune.terms import TrainingTerms
from alphatune.torch_runtime import CPU, choose_device
from tests.markets import LEAN, appraised, ledger_state, market, market_file, member_data, pair


class Normed(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.head = nn.BatchNorm1d(4), nn.Linear(4, 3)
        self.register_buffer("seen", torch.tensor(False))
        self.register_buffer("mask", torch.tensor([0.0, -torch.inf]))

    def forward(self, inputs):
        self.seen = self.seen | self.training
        return self.head(self.norm(inputs))


def saved(result, name="model"):
    return safetensors.torch.load_file(result.directory / f"{name}.safetensors")


def test_counters_and_flags_keep_their_shapes_and_types_and_take_the_largest_value(tmp_path):
    state = saved(alphatune.run(pair({"task.model": Normed}), tmp_path))
    assert {k: (t.shape, t.dtype) for k, t in state.items()} == {
        k: (t.shape, t.dtype) for k, t in Normed().state_dict().items()
    }
    assert state["seen"].item() is True and state["norm.num_batches_tracked"].item() == 2 * 2
    assert state["mask"].tolist() == [0, -torch.inf]


def test_running_statistics_are_merged_and_the_exported_model_gets_the_reported_score(tmp_path):
    members = {"a": member_data(0, 320), "b": member_data(1, 320, shift=10.0)}
    result = alphatune.run(market(LEAN | {"task.model": Normed, "appraisal.rounds": 1}, members), tmp_path)
    assert saved(result, "fedavg")["norm.running_mean"].mean() == pytest.approx(5.5, abs=0.2)
    fresh = Normed().eval()
    fresh.load_state_dict(saved(result))
    inputs, labels = members["b"]["test"]
    loss = nn.functional.cross_entropy(fresh(inputs), labels).item()
    assert loss == pytest.approx(result.scores["b"]["delivered"]["loss"], rel=1e-5)


@pytest.mark.parametrize("server", ["fedavg", "fedavgm", "fedadam", "fedyogi"])
def test_no_variance_turns_negative_under_a_server_optimiser_or_in_a_probed_shadow(
    server, monkeypatch, tmp_path
):
    def deep():
        return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, momentum=0.9), nn.Linear(4, 3))

    members = {
        f"m{i}": {k: (x * 10.0 ** (i - 3), y) for k, (x, y) in member_data(i).items()} for i in range(5)
    }
    variances = []

    def watch(*arguments):
        server = server_update(*arguments)
        variances.append(server.model.buffers[4:])
        return server

    monkeypatch.setattr(retraining, "server_update", watch)
    keys = {"task.model": deep, "training.server": server, "appraisal.method": "probe", "rounds": 4}
    appraised(market(keys, members), tmp_path)
    assert len(variances) == 4 * 6 and np.min(variances) > 0


@pytest.mark.parametrize(("dtype", "optimizer"), [(torch.bfloat16, "sgd"), (torch.float16, "adamw")], ids=str)
def test_half_precision_trains_as_single_does_and_comes_back_in_its_own_type(dtype, optimizer, tmp_path):
    keys = LEAN | {"training.optimizer": optimizer}
    half = alphatune.run(pair(keys | {"task.model": lambda: nn.Linear(4, 3).to(dtype)}), tmp_path / "half")
    single = alphatune.appraise(pair(keys | {"task.model": lambda: nn.Linear(4, 3)}), tmp_path / "single")
    assert {tensor.dtype for tensor in saved(half).values()} == {dtype}
    assert ledger_state(half).previews["b"].scores["fedavg"]["loss"] == pytest.approx(
        single.scores["b"]["fedavg"]["loss"], rel=0.02
    )


def test_half_precision_travels_and_is_merged_in_single_precision():
    assert Network(nn.Linear(2, 2).bfloat16(), CPU).snapshot().parameters.dtype == np.float32


def frozen_and_tied():
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Linear(4, 500), nn.BatchNorm1d(500), nn.Linear(500, 3)).requires_grad_(False)
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    second.weight = first.weight
    return nn.Sequential(backbone, first, nn.Tanh(), second)


def test_frozen_tensors_stay_identical_and_at_home_and_tied_ones_stay_tied(tmp_path):
    the_market = pair(LEAN | {"task.model": frozen_and_tied})
    result, start = alphatune.run(the_market, tmp_path), frozen_and_tied()
    model, state = result.model(), saved(result)
    torch.testing.assert_close(model[0].state_dict(), start[0].state_dict(), rtol=0, atol=0)
    assert alphatune.check(the_market).parameters == 9 + 3 + 3
    assert result.cost["bytes"]["sent"] < (tmp_path / "model.safetensors").stat().st_size
    assert model[1].weight is model[3].weight and not torch.equal(model[1].weight, start[1].weight)
    assert torch.equal(state["1.weight"], state["3.weight"])


@pytest.mark.parametrize("order", list(permutations([1.0, 2.0, -1.0])))
def test_three_updates_to_a_weight_of_one_give_five_thirds_in_any_order_and_touch_no_input(order):
    none = {"buffers": np.zeros(0, "f"), "counters": np.zeros(0, int)}
    start, merge = Model(parameters=np.ones(1, "f"), **none), WeightedMean()
    updates = [Update(delta=np.array([step], "f"), **none) for step in order]
    for update in updates:
        merge.add(update, 1.0)
    assert server_update(
        ServerState(model=start), merge.mean(), TrainingTerms()
    ).model.parameters == np.float32(5 / 3)
    assert [start.parameters[0], *(update.delta[0] for update in updates)] == [1, *order]


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ("fedavgm", 2 + (0.5 * 2 + 1)),
        ("fedadam", 1 / (2.5**0.5 + 1) + 1 / (1.75**0.5 + 1)),
        ("fedyogi", 1 / (3**0.5 + 1) + 1 / (2.5**0.5 + 1)),
    ],
)
def test_two_server_steps_worked_by_hand(server, expected):
    none = {"buffers": np.zeros(0), "counters": np.zeros(0, int)}
    terms = TrainingTerms(server=server, server_momentum=0.5, server_beta2=0.5, server_epsilon=1)
    server = ServerState(model=Model(parameters=np.zeros(1), **none))
    for step in (2.0, 1.0):
        server = server_update(server, Update(delta=np.array([step]), **none), terms)
    assert server.model.parameters[0] == pytest.approx(expected)


@pytest.mark.parametrize("length", [{"training.epochs": 1}, {"training.steps": 3}], ids=str)
def test_members_of_7_and_33_rows_both_train_batchnorm_in_batches_of_32(length, tmp_path):
    result = alphatune.run(
        market(
            LEAN | {"task.model": Normed, "rounds": 1} | length,
            {"a": member_data(0, 7), "b": member_data(1, 33)},
        ),
        tmp_path,
    )
    assert 1 == result.cost["tuning"] < result.cost["solo"] < 1.5
    assert all(scores["solo"]["loss"] is not None for scores in result.scores.values())


@pytest.mark.parametrize(
    ("normalised", "rows", "expected"),
    [(True, 66, [32, 34]), (True, 79, [32, 47]), (True, 80, [32, 32, 16]), (False, 66, [32, 32, 2])],
)
def test_batchnorm_never_trains_on_a_scrap_of_a_batch(normalised, rows, expected, tmp_path):
    sizes, in_rounds = [], []

    def watched():
        net = nn.Sequential(nn.BatchNorm1d(4).requires_grad_(normalised), nn.Linear(4, 3))
        net.register_forward_pre_hook(lambda net, batch: sizes.append(len(*batch)) if net.training else None)
        return net

    members = {"a": member_data(0, rows), "b": member_data(1, rows)}

    def keep_to_the_rounds(phase, done, total):
        if (phase, done) == ("appraise", 0):
            sizes.clear()
        if (phase, done) == ("solo", 0):
            in_rounds[:] = in_rounds or sizes

    watching = market(LEAN | {"task.model": watched, "rounds": 1, "appraisal.folds": 1}, members)
    alphatune.appraise(watching, tmp_path, progress=keep_to_the_rounds)
    assert in_rounds and in_rounds == expected * (len(in_rounds) // len(expected))


@pytest.mark.parametrize("sides", [(36, 36), (64, 50), (20, 90)], ids=str)
def test_the_cnn_averages_large_images_as_adaptive_pooling_does(sides):
    *body, average, _, _ = cnn((3, *sides), 2)
    maps = nn.Sequential(*body)(torch.randn(2, 3, *sides, generator=torch.Generator().manual_seed(0)))
    expected = nn.functional.adaptive_avg_pool2d(maps, [min(side, 4) for side in maps.shape[2:]])
    torch.testing.assert_close(average(maps), expected)


def test_grey_images_reach_pooling_with_their_channels_innermost():
    images, layers = torch.randn(4, 1, 6, 6, generator=torch.Generator().manual_seed(0)), cnn((1, 6, 6), 2)
    maps = layers[:2](images)
    assert maps.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(maps, layers[1](images))


@pytest.mark.parametrize(
    ("wanted", "model", "taken"),
    [("auto", "mlp", "cpu"), ("cuda", "mlp", "cuda"), ("auto", "nets:wide", "cuda"), ("cpu", "cnn", "cpu")],
)
def test_auto_takes_a_gpu_for_all_but_the_small_dense_models(wanted, model, taken, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    assert choose_device(wanted, model).type == taken


@pytest.mark.parametrize(
    ("model", "size", "warned"), [(Normed, 8, True), (Normed, 16, False), ("mlp", 8, False)]
)
def test_batchnorm_on_small_batches_draws_a_warning(model, size, warned):
    plan = alphatune.check(pair({"task.model": model, "training.batch_size": size}))
    assert any("BatchNorm" in warning for warning in plan.agreed.warnings) == warned


def test_batchnorm_that_cannot_train_on_single_rows_is_refused_before_training():
    with pytest.raises(alphatune.InputError, match="more than 1 value per channel"):
        alphatune.check(pair({"task.model": Normed, "training.batch_size": [32, 1]}))


def test_a_lazy_module_and_a_module_given_ready_made_both_run_and_the_latter_is_left_alone(tmp_path):
    ready = nn.Linear(4, 3)
    before = ready.weight.clone()
    for name, model in {"lazy": lambda outputs: nn.LazyLinear(outputs), "ready": ready}.items():
        assert alphatune.run(
            pair(LEAN | {"task.model": model, "rounds": 1}), tmp_path / name
        ).model().weight.shape == (3, 4)
    assert torch.equal(ready.weight, before)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"task.model": lambda: nn.Linear(4, 5)}, "the task needs 3"),
        ({"task.model": lambda: nn.Linear(7, 3)}, "fails on its rows"),
        ({"task.model": lambda: "a model"}, "not a torch.nn.Module"),
        ({"task.model": lambda: nn.Linear(4, 3).requires_grad_(False)}, "no trainable parameter"),
        ({"task.model": Normed, "appraisal.method": "first-order"}, "buffers"),
        ({"task.model_options.depth": 3}, "depth"),
        ({"training.class_weights.cat": 2}, 'no class "cat"'),
    ],
)
def test_a_model_that_cannot_work_is_refused_before_any_training(keys, said):
    with pytest.raises(alphatune.InputError, match=said):
        alphatune.check(pair(keys))


def test_a_factory_is_imported_for_the_users_own_market_and_never_for_a_received_directory(tmp_path):
    (tmp_path / "beside_the_market.py").write_text(
        "from torch import nn\ndef build(input_shape, outputs, width):\n"
        "    return nn.Sequential(nn.Linear(input_shape[0], width), nn.Linear(width, outputs))\n"
    )
    keys = {"task.model": "beside_the_market:build", "task.model_options.width": 7, "rounds": 1}
    result = alphatune.run(
        alphatune.Market.from_toml(market_file(tmp_path, members="ab"), LEAN | keys), tmp_path / "run"
    )
    assert result.model()[0].out_features == 7
    received = alphatune.load(tmp_path / "run")
    with pytest.raises(alphatune.InputError, match="never imported"):
        received.predict(tmp_path / "a.csv")
    assert received.predict(tmp_path / "a.csv", factory=keys["task.model"]).equals(
        result.predict(tmp_path / "a.csv")
    )


def test_a_run_leaves_the_callers_random_state_and_threads_alone(tmp_path):
    before = torch.get_rng_state(), torch.get_num_threads()
    alphatune.run(pair({"rounds": 1, "training.threads": before[1] % 2 + 1}), tmp_path)
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]
