"""What `check` and `init` say of a private market."""

import sys

import numpy as np
import pytest
import torch
from torch import nn

import alphatune
from alphatune.errors import InputError
from alphatune.protocol.messages import Train
from alphatune.report import planning
from alphatune.schema import ImageProfile
from tests.markets import command
from tests.privacy.private_markets import TASK, ask, market, member, rows


def with_batch_norm(input_shape, outputs):
    return nn.Sequential(nn.Linear(input_shape[0], 4), nn.BatchNorm1d(4), nn.Linear(4, outputs))


class Counting(nn.Module):
    """A loss that is scaled by how many rows of the second class it has been trained on."""

    seen = 1.0

    def forward(self, outputs, targets):
        if outputs.requires_grad and len(targets) > 1:
            self.seen += targets.sum().item()
        return nn.functional.cross_entropy(outputs, targets, reduction="none") / self.seen


class Observed(nn.Linear):
    """It notes the least input that it has trained on, as an observer for quantisation does."""

    def __init__(self, input_shape, outputs):
        super().__init__(input_shape[0], outputs)
        self.register_buffer("least", torch.tensor(torch.inf))

    def forward(self, inputs):
        if self.training:
            self.least.copy_(self.least.minimum(inputs.min()))
        return super().forward(inputs)


def problems(make):
    with pytest.raises(InputError) as refused:
        alphatune.check(make())
    return refused.value.problems


def test_check_lists_at_once_all_that_must_be_declared_or_changed():
    changes = {
        "task": {"label": "y", "model": with_batch_norm, "scaling": "robust", "ranges": {"x": [0, 1]}},
        "training": {"lr": [0.1, 0.2], "class_weights": "balanced"},
        "appraisal": {"method": "probe"},
        "tuning": {"method": "halving", "weights": [{"a": 1}, {"b": 1}]},
    }
    found = problems(lambda: market(changes, a={"data": rows(0).assign(age=np.arange(200) % 50)}))
    assert sorted(problem.split(":")[0] for problem in found) == [
        *("appraisal.method", "task.categories", "task.classes", "task.model", "task.ranges", "task.scaling"),
        *("training.class_weights", "training.lr", "tuning.method"),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"privacy": {}}, "privacy.epsilon: is required"),
        ({"privacy.epsilon": 0}, "privacy.epsilon: should be greater than or equal to 0.1"),
        ({"privacy.epsilom": 1}, 'did you mean "epsilon"'),
        ({"task.ranges.x": [3, 1]}, "the lowest value comes first"),
        ({"task.missing_labels": "skip"}, "would show how many have a label"),
        ({"task.ranges.x": 3}, "give each number its lowest and highest value"),
        ({"task.ranges.z": [0, 1]}, "it has no column 'z'"),
        ({"members.a.epsilon": 9}, "members.a.epsilon: 9 is looser than privacy.epsilon = 8"),
        ({"privacy": None, "members.a.epsilon": 1}, "members.a.epsilon: needs a private market"),
        ({"task.kind": "regression", "task.classes": None}, "declares the range of its label"),
    ],
)
def test_a_bad_key_is_named(changes, message):
    assert message in "\n".join(problems(lambda: market(changes)))


def test_no_row_may_decide_how_the_others_are_read(tmp_path):
    rows(0).round(3).assign(colour="grün").to_csv(
        tmp_path / "a.csv", sep=";", decimal=",", encoding="cp1252", index=False
    )
    (found,) = problems(lambda: market(a={"data": tmp_path / "a.csv"}))
    assert "`encoding`" in found
    (found,) = problems(lambda: market(a={"data": tmp_path / "a.csv", "encoding": "cp1252"}))
    assert found.startswith("members.a.decimal")
    stated = alphatune.check(market(a={"data": tmp_path / "a.csv", "decimal": ",", "encoding": "cp1252"}))
    assert "column 'colour' has no declared category in 200 rows" in stated.owner_warnings[0]


def test_no_label_of_an_image_may_decide_how_the_others_are_read():
    task = {"label": "y", "kind": "regression", "model": "linear", "image_size": 4, "ranges": {"y": [0, 4]}}
    pixels = np.random.default_rng(0).integers(0, 255, (60, 4, 4, 3), dtype=np.uint8)
    table = rows(0, 60)[[]].assign(image=list(pixels), y=["1,5", *(f"1.{500 + row}" for row in range(59))])
    stated = {"data": table, "decimal": "."}
    (found,) = problems(lambda: market({"task": task}, a={"data": table}, b=stated))
    assert found.startswith("members.a.decimal")


@pytest.mark.parametrize("keys", [{"task.model": Observed}, {"task.loss": Counting}])
def test_code_that_keeps_something_of_the_rows_that_it_trains_on_at_home_is_refused(keys):
    assert "keeps something of the rows" in problems(lambda: market(keys))[0]


def test_a_missing_accountant_is_named_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dp_accounting", None)
    assert 'pip install ".[privacy]"' in problems(market)[0]


def test_the_plan_shows_the_noise_and_warns_only_where_it_swamps():
    plan = alphatune.check(market({"members.a.epsilon": 0.3}, b={"data": rows(1, 5000)}))
    lines = [text for _, text in planning.steps(plan)]
    assert any(text.startswith("a (epsilon 0.3, delta 1e-05): the clip times") for text in lines)
    model, payments = (warning for warning in planning.warnings(plan) if "swamp" in warning)
    assert "updates of a (120 rows" in model and "payments of a (40 rows" in payments
    assert "updates of b" not in model and "b (" not in model


def test_small_sellers_swamp_the_model_and_the_payments_of_a_buyer_that_large_ones_would_not():
    def warned(seller_rows):
        buyer = {"data": rows(0), "validation": rows(3, 1500)}
        keys = {"privacy.epsilon": 1, "task.model": "mlp"}
        return " ".join(
            alphatune.check(market(keys, a=buyer, b={"data": rows(1, seller_rows)})).agreed.warnings
        )

    few, many = warned(200), warned(10_000)
    for subject in ("swamp the model", "swamp the payments of a (1,500 rows"):
        assert subject in few and subject not in many


def test_the_owner_alone_is_told_that_large_groups_have_more_noise():
    visits = {name: {"data": rows(0).assign(patient=np.arange(200) // 4)} for name in "ab"}
    plan = alphatune.check(market({"task.group": "patient"}, **visits))
    assert "its 200 rows are in 50 groups" in plan.owner_warnings[0]
    assert "50 groups" not in plan.agreed.model_dump_json()


def test_a_regression_is_scaled_by_its_declared_range(tmp_path):
    task = {"label": "x", "kind": "regression", "ranges": {"x": [-3, 3]}, "categories": {"y": ["no", "yes"]}}
    keys = {"task": task | {"model": "linear", "ignore": "colour"}, "appraisal.sample": 0.5, "rounds": 8}
    result = alphatune.run(market(keys, a={"data": rows(0), "validation": rows(3), "bid": "100"}), tmp_path)
    assert result.benefit[1][0] > 0
    for scores in result.scores.values():
        assert scores["delivered"]["r2"] == pytest.approx(scores["solo"]["r2"], abs=0.1)


def test_init_writes_a_private_market_that_check_accepts(tmp_path, capsys):
    for seed, name in enumerate("ab"):
        frame = rows(seed).assign(day="2024-01-31", age=np.arange(200) % 70 + 18)
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    file = tmp_path / "market.toml"
    command(capsys, "init", tmp_path / "a.csv", tmp_path / "b.csv", "--label=y", "--epsilon=3", "--out", file)
    terms = alphatune.check(alphatune.Market.from_toml(file)).terms
    assert (terms.privacy.epsilon, terms.task.categories) == (3, {"colour": ("green", "red")})
    assert "have no privacy" in file.read_text() and terms.task.ignore == ("day",)
    assert terms.task.ranges == {"age": (0, 110), "x": (-6, 6)}


def test_the_private_market_that_init_writes_counts_no_rows_in_its_comments(tmp_path):
    data = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for seed, path in enumerate(data):
        rows(seed).assign(y=["yes"] * 20 + [None] * 7 + ["no"] * 173).to_csv(path, index=False)
    plain, private = (
        alphatune.init(data, "y", tmp_path / f"{epsilon}.toml", epsilon=epsilon).read_text()
        for epsilon in (None, 3)
    )
    assert "% of the rows" in plain and "no label: 14" in plain
    assert "% of the rows" not in private and "no label\n" in private and 'positive = "yes"' in private


def test_images_of_a_declared_size_are_described_by_that_alone(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 11, 9), np.uint8)
    data = {"data": rows(0, 40)[["y"]].assign(image=list(pixels))}
    task = {"label": "y", "classes": TASK["classes"]}
    assert problems(lambda: market({"task": task}, a=data, b=data))[0].startswith("task.image_size")
    one = member(market({"task": task | {"image_size": 8}}, a=data))
    assert one.profile.images == ImageProfile(height=8, width=8, colour=True)
    assert ask(one, Train(model=one.learner.initial), tmp_path).update.delta.any()


def test_a_stored_schema_stands_in_for_the_declarations_with_a_warning():
    schema = member(market()).learner.schema
    plan = alphatune.check(market({"task": {"label": "y", "schema": schema}}))
    assert plan.agreed.data_schema == schema
    assert any("is treated as public" in warning for warning in plan.agreed.warnings)
