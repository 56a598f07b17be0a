"""Markets on counts and amounts, and the models that they deliver."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance

import alphatune
from alphatune.errors import InputError
from alphatune.learners.network.loss import Loss
from alphatune.learners.network.offsets import fit
from alphatune.schema import Feature, Target
from alphatune.tasks.regression.links import Logarithm, link_of, own_offset
from alphatune.tasks.scores import scores_of
from tests.data.consortium import agreed, whole
from tests.data.test_counts import COUNTS, policies
from tests.serving.graphs import assert_same, run, session_of, table_schema, untrained

NEW = policies(9, 3000)


def market(first_seed, **task):
    members = {name: {"data": policies(first_seed + i, 400)} for i, name in enumerate("abc")}
    members["a"] |= {"test": NEW, "bid": "50"}
    keys = {"appraisal": {"rounds": 2, "folds": 1}, "personal": {"trees": True}}
    return alphatune.Market(members=members, task=task, rules={"reserve": "5"}, **keys)


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    return alphatune.run(market(0, label="y", exposure="exposure"), tmp_path_factory.mktemp("counts"))


def test_counts_are_positive_add_up_and_are_scored_as_they_are_predicted(settled):
    said, scores = settled.predict(NEW, member="a"), settled.scores["a"]
    assert said.prediction.min() > 0
    assert said.prediction.sum() == pytest.approx(NEW.y.sum(), rel=0.15)
    per_exposure = mean_poisson_deviance(NEW.y, said.prediction) / NEW.exposure.mean()
    assert scores["personal"]["deviance"] == pytest.approx(per_exposure, rel=1e-4)
    flat = mean_poisson_deviance(NEW.y, NEW.exposure * NEW.y.sum() / NEW.exposure.sum()) / NEW.exposure.mean()
    assert scores["personal"]["deviance"] < scores["trees"]["deviance"] < 0.9 * flat
    alphatune.verify(settled.directory)


def test_a_tweedie_model_predicts_the_total_of_the_rows_that_it_learnt_from(tmp_path):
    def claims(seed, count):
        rows, rng = policies(seed, count), np.random.default_rng(seed)
        return rows.assign(y=rows.y * rng.lognormal(5, 1.5, count))

    members = {name: {"data": claims(i, 400)} for i, name in enumerate("abc")}
    members["a"] |= {"validation": claims(7, 200), "test": claims(8, 200)}
    task = {"label": "y", "exposure": "exposure", "distribution": "tweedie"}
    keys = {"appraisal": {"rounds": 2, "folds": 1}, "personal": {"trees": True}, "rounds": 4}
    result = alphatune.run(
        alphatune.Market(members=members, task=task, rules={"reserve": "5"}, **keys), tmp_path
    )
    rows = members["a"]["data"]
    assert result.predict(rows, member="a").prediction.sum() == pytest.approx(rows.y.sum(), rel=0.01)


def test_a_prediction_is_proportional_to_the_exposure_and_is_a_rate_without_one(settled, caplog):
    said = settled.predict(NEW)
    assert said.prediction.tolist() == pytest.approx((said.rate * NEW.exposure).tolist())
    assert settled.predict(NEW.head(2).assign(exposure=0)).prediction.tolist() == [0, 0]
    assert settled.predict(NEW.drop(columns="exposure")).prediction.tolist() == said.rate.tolist()
    assert "for an exposure of 1" in caplog.text


@pytest.mark.parametrize(
    ("exposures", "message"),
    [
        (NEW.exposure.mask(NEW.index == 3), "is not an exposure"),
        (NEW.exposure.mask(NEW.index == 3, -1), "is not an exposure"),
        (NEW.exposure * 365, "Convert it to the members' unit"),
    ],
)
def test_new_rows_with_a_bad_exposure_are_refused(settled, exposures, message):
    with pytest.raises(InputError, match=message):
        settled.predict(NEW.assign(exposure=exposures))


def test_the_graph_takes_the_exposure_and_gives_what_predict_does(settled, tmp_path):
    model = alphatune.load_model(settled.directory)
    session = session_of(model.export(tmp_path / "counts.onnx").path)
    assert_same(run(session, NEW), model.predict(NEW))
    with pytest.raises(Exception, match="is not an exposure"):
        run(session, NEW.assign(exposure=np.nan))


def test_the_next_market_keeps_the_distribution_and_the_exposure(settled):
    later = market(20, start_from=settled.directory)
    task, schema = later.terms.task, alphatune.check(later).agreed.data_schema
    assert (task.distribution, task.exposure, schema.exposure.name) == ("poisson", "exposure", "exposure")
    for key, value in {"task.distribution": "normal", "task.exposure": ""}.items():
        with pytest.raises(InputError, match=f"{key}: the schema that"):
            later.replace({key: value})


def test_a_normal_model_stops_at_zero_only_for_labels_that_are_never_negative(tmp_path):
    labels = tuple(Target(name=name, mean=-50, never_negative=name == "cost") for name in ("cost", "gain"))
    schema = table_schema(Feature(name="age", kind="number"), labels=labels)
    said = untrained(tmp_path, schema).predict(NEW)
    assert (said.prediction_cost == 0).all()
    assert (said.prediction_gain < 0).all()


@given(st.sampled_from([1.0, 1.5]), st.floats(0.01, 500), st.floats(-8, 12), st.floats(0, 30, width=16))
def test_the_loss_is_a_multiple_of_scikit_learns_deviance_and_the_link_can_be_undone(
    power, mean, output, ratio
):
    link, outputs = Logarithm(power, mean), torch.tensor([output], dtype=torch.float64)
    means = link.means(outputs).numpy()
    expected = (
        max(mean, 0.15) ** 2 * mean ** (power - 2) * mean_tweedie_deviance([ratio * mean], means, power=power)
    )
    loss = link.losses(outputs, outputs.new_tensor([ratio * mean])).item()
    assert loss == pytest.approx(expected, rel=1e-6, abs=1e-6)
    assert link.outputs_for(means) == pytest.approx([output], abs=1e-6)


def test_a_row_weighs_its_weight_times_its_exposure():
    table = policies(0, 50).assign(stake=np.resize([1, 3], 50))
    members = agreed(whole(table), **COUNTS, weight="stake")
    rates, weights = members.rows().targets.T.numpy()
    assert rates * members.schema.target_scale == pytest.approx(table.y / table.exposure, rel=1e-5)
    assert weights == pytest.approx(table.eval("stake * exposure / (stake * exposure).mean()"), rel=1e-5)


def test_a_members_offset_in_the_pilots_is_its_own_rate():
    riskier = policies(1).eval("y = 3 * y")
    members = agreed(whole(policies(0)), whole(riskier), **COUNTS)
    schema, targets = members.schema, members.rows("b").targets
    offset = own_offset(members.profiles["b"], schema)
    rate = link_of(schema).means(torch.tensor([offset])).item() * schema.target_scale
    assert rate == pytest.approx(riskier.y.sum() / riskier.exposure.sum(), rel=1e-5)
    loss = Loss(scores_of(schema), take_apart=lambda both: both.unbind(1))
    _, fitted = fit(loss.mean_with_gradient, torch.zeros(len(targets), 1), targets)
    assert fitted.item() == pytest.approx(offset, rel=0.3)
