"""Histograms, the trees that grow from them, and a member's own trees."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alphatune.coordinator.agreement import agree
from alphatune.coordinator.boosting import cuts, growth
from alphatune.data.identity import digests_by
from alphatune.learners.network.loss import Loss
from alphatune.learners.trees import alone
from alphatune.learners.trees.histograms import Bins
from alphatune.learners.trees.module import Trees
from alphatune.learners.trees.sample import Sample
from alphatune.learners.trees.splitter import Splitter
from alphatune.mechanism import boosting
from alphatune.methods.boosting import can_share, most_trees
from alphatune.protocol.forest import Forest
from alphatune.records.boosting import has_trees
from alphatune.rows.member_data import open_data
from alphatune.tasks.scores import scores_for
from alphatune.terms import MemberConfig
from alphatune.terms.plugins import Plugins
from alphatune.torch_runtime import CPU
from tests.trees.tables import crossed, market, table

drawn = partial(np.random.default_rng, 0)
KINDS = {
    "two classes": ({}, lambda t: {"y": crossed(t)}),
    "three classes": ({}, lambda t: {"y": np.where(t.kind == "red", "red", crossed(t))}),
    "a number": ({"task.kind": "regression"}, lambda t: {"y": 3.0 * crossed(t) + t.r / 4}),
    "a count with an exposure": (
        {"task.kind": "regression", "task.exposure": "years"},
        lambda t: {
            "years": 2 + t.index % 3,
            "y": drawn().poisson((2 + t.index % 3) * (0.2 + 3 * crossed(t))),
        },
    ),
    "an amount": (
        {"task.kind": "regression", "task.distribution": "tweedie"},
        lambda t: {"y": 90.5 * drawn().poisson(0.1 + 4 * crossed(t))},
    ),
    "two labels": (
        {"task.kind": "multilabel", "task.label": ["y", "z"], "task.missing_labels": "skip"},
        lambda t: {"y": crossed(t), "z": (t.r.abs() > 0.7).astype(int).where(t.p < 1.5)},
    ),
}


def prepared(keys=None, labels=KINDS["two classes"][1]):
    """The terms, the schema, the training rows, and a way to make the sample of a split."""
    terms, frame = market((keys or {}) | {"task.keep": ["kind", "r"]}).terms, table(0, 800)
    data = open_data("a", MemberConfig(data=frame.assign(**labels(frame))), terms.task, terms.seed)
    schema = agree({"a": data.profile}, terms.task).schema
    sample = partial(Sample, schema, loss=Loss.of(terms, schema, Plugins(Path()), CPU))
    return terms, schema, data.rows(schema, "train"), lambda split: sample(data.rows(schema, split))


def grown(train, trees):
    """Trees as the coordinator grows them, from one member's sums."""
    grid, rng = cuts.fine_grid(train.schema), np.random.default_rng(0)
    state = growth.Growth.start(
        *cuts.choose(train.schema, grid, Bins(train, grid).counts()), train.schema.outputs
    )
    bins = Bins(train, state.cuts)
    for _ in range(trees):
        values = boosting.in_whole_units(train.derivatives(train.outputs(state.forest)), 1.0, 1, rng)
        sums = bins.sums(state.growing, values)
        state = growth.advance(state, sums, boosting.units(1), train.count, train.directions, 0)
    return state


@pytest.mark.parametrize("kind", KINDS)
def test_shared_trees_and_own_trees_both_learn_what_no_single_column_shows(kind):
    *_, sample = prepared(*KINDS[kind])
    train, test = sample("train"), sample("test")
    own = alone.grow(train, sample("validation"), None, 60, np.random.default_rng(0))
    shared = grown(train, 60).forest
    base, *found = (test.losses(test.outputs(forest)).mean() for forest in (own.part(0, 1), own, shared))
    assert max(found) < 0.6 * base


def test_trees_learn_who_survives_longer():
    keys = {"task.kind": "survival", "task.event": "died"}
    *_, sample = prepared(keys, lambda t: {"y": drawn().gamma(9, 1 + 9 * crossed(t)), "died": t.r < 1})
    forest, test = grown(sample("train"), 60).forest, sample("test")
    base, found = (test.losses(test.outputs(each)).mean() for each in (forest.part(0, 3), forest))
    assert found < base - 0.3


def test_the_sum_above_each_cut_is_that_over_the_rows_of_its_node():
    *_, sample = prepared()
    state = grown(train := sample("train"), 6)
    values = np.random.default_rng(0).integers(-9, 9, (train.count, 2, 1), np.int32)
    sums = Bins(train, state.cuts).sums(state.growing, values)
    found = boosting.Layout(state.cuts.inputs).above(sums.transpose(0, 2, 3, 1))
    is_above = np.array([train.column(i) > t for i, t in zip(*dict(state.cuts).values(), strict=True)])
    for level in range(state.growing.depth):
        for node in range(2**level):
            within = is_above & (train.nodes(state.growing, level, level) == node)
            assert np.array_equal(found[2**level - 1 + node, :, 0].T, within @ values[:, :, 0])


def test_the_module_gives_the_outputs_that_the_trees_were_grown_on_whatever_was_asked_before():
    _, _, rows, sample = prepared()
    forest = grown(train := sample("train"), 10).forest
    assert np.array_equal(train.outputs(forest), sample("train").outputs(forest))
    assert np.array_equal(train.outputs(forest.part(4)), sample("train").outputs(forest.part(4)))
    assert np.allclose(Trees(forest)(rows.take(slice(None))), train.outputs(forest), atol=1e-5)


@pytest.mark.parametrize(("offset", "undone"), [(0.03, 0), (1, 1)])
def test_a_member_moves_the_base_rate_of_shared_trees_only_beyond_chance(offset, undone):
    *_, sample = prepared()
    train = sample("train")
    right = alone.grow(train, train, None, 0, drawn())
    start = right.followed_by(Forest.constant(offset * train.directions, right.depth))
    moved = train.outputs(start) - train.outputs(alone.grow(train, train, start, 0, drawn()))
    assert moved[:1] == pytest.approx(undone * offset * train.directions, rel=0.1)


def sample_with(values):
    """The training rows, with these values for the first input and zeros for the others."""
    train = prepared()[-1]("train")
    train.values[:] = 0
    train.values[0] = np.resize(values, train.count)
    return train


@pytest.mark.parametrize("distinct", [2, 20, 400])
def test_a_members_own_split_falls_in_the_gap_where_the_gradients_change(distinct):
    low = np.linspace(-2, -1, distinct // 2)
    train = sample_with(np.concatenate([low, low + 3]))
    splits = Splitter(train, drawn()).splits(np.sign(train.values[:1].T, dtype=float), 3, drawn())
    is_misplaced = train.nodes(splits, 0, 1) != (train.values[0] > 0)
    assert splits.inputs[0, 0] == train.inputs[0]
    assert is_misplaced.mean() <= (0 if distinct < 128 else 1 / 128)


@pytest.mark.parametrize("values", [[0], [0] * 200 + [1]], ids=["no cut", "too few rows on one side"])
def test_a_members_own_tree_does_not_split_what_it_cannot(values):
    train = sample_with(values)
    splits = Splitter(train, drawn()).splits(train.values[:1].T.astype(float), 3, drawn())
    assert not train.nodes(splits, 0, 3).any()


def test_a_large_member_bins_a_random_sample_and_still_finds_the_input_that_matters(monkeypatch):
    monkeypatch.setattr("alphatune.learners.trees.splitter._MOST_BINNED", 100)
    train = prepared()[-1]("train")
    gradients = np.sign(train.values[-1:].T - train.values[-1].mean(), dtype=float)
    splits = Splitter(train, drawn()).splits(gradients, 3, drawn())
    assert (train.nodes(splits, 0, 1) == (gradients[:, 0] > 0)).mean() > 0.95


def test_a_rows_digest_is_that_of_the_columns_which_the_model_reads():
    terms, frame = market().terms, table(0)
    data = open_data("a", MemberConfig(data=frame), terms.task, terms.seed)
    schema = agree({"a": data.profile}, terms.task).schema
    assert np.array_equal(data.row_digests(schema), digests_by(data.input_parts, data.identity.labels))
    assert not np.isin(
        data.row_digests(schema.with_features(schema.features[1:])), data.row_digests(schema)
    ).any()


def test_own_trees_give_finite_outputs_for_a_class_that_the_member_lacks():
    _, schema, rows, _ = prepared()
    wider = schema.model_copy(update={"classes": ("a", "b", "c")})
    train = Sample(wider, rows, Loss(scores_for("classification")))
    outputs = train.outputs(alone.grow(train, train, None, 10, np.random.default_rng(0)))
    assert np.isfinite(outputs).all() and (outputs.argmax(axis=1) != 2).all()


@settings(max_examples=20, deadline=None)
@given(st.floats(-30, 30), st.floats(0.1, boosting.HEAVIEST), st.integers(1, 10**9))
def test_rounding_is_right_on_average_and_no_sum_can_overflow(value, weight, rows):
    coarseness, rng = boosting.coarseness_for(rows), np.random.default_rng(0)
    whole = boosting.in_whole_units(np.full((10_000, 2, 1), value), weight, coarseness, rng)
    assert np.allclose(whole.mean(axis=0), value * weight / boosting.units(coarseness), atol=0.03)
    largest = boosting.in_whole_units(np.full((10_000, 2, 1), np.inf), boosting.HEAVIEST, coarseness, rng)
    assert rows * largest[:, 1].mean() < 2**31


def test_a_forest_whose_leaves_do_not_match_its_nodes_is_refused():
    forest = Forest.constant(np.ones((2, 1)), 3)
    with pytest.raises(ValueError, match="each leaf"):
        Forest(inputs=forest.inputs, thresholds=forest.thresholds, leaves=forest.leaves[:, 1:])


def test_a_small_table_may_have_more_trees():
    terms = market({"rounds": 30}).terms
    assert (most_trees(terms, 1_999), most_trees(terms, 2_000)) == (400, 160)


def test_only_a_table_with_a_built_in_model_and_personal_models_has_trees():
    terms, schema, *_ = prepared()
    many = schema.model_copy(update={"classes": tuple(map(str, range(100)))})
    assert has_trees(terms, schema) and not has_trees(terms, many)
    number = next(feature for feature in schema.features if feature.kind == "number")
    wide, ten = schema.model_copy(update={"features": (number,) * 101}), {"classes": many.classes[:10]}
    assert has_trees(terms, wide) and not has_trees(terms, wide.model_copy(update=ten))
    assert has_trees(market({"personal.trees": True}).terms, many)
    assert not has_trees(terms, schema.model_copy(update={"features": ()}))
    for keys in ({"preset": "paper"}, {"task.model": "torch.nn:Identity"}, {"personal.trees": False}):
        assert not has_trees(market(keys).terms, schema)
    assert can_share([100] * 3) and not can_share([99] * 3) and not can_share([1_000] * 2)
    assert not has_trees(terms.model_copy(update={"privacy": {"epsilon": 1}}), schema)
