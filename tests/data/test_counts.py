"""How counts, amounts and exposures are proposed, agreed and refused."""

import numpy as np
import pandas as pd
import pytest

import alphatune
from alphatune.errors import InputError
from tests.data.consortium import agreed, proposed, refusal


def policies(seed, count=600):
    rng = np.random.default_rng(seed)
    power, age = rng.normal(size=(2, count))
    exposure = rng.uniform(0.05, 1, count).round(2)
    claims = rng.poisson(exposure * np.exp(-1 + 0.7 * power - 0.5 * age))
    return pd.DataFrame({"power": power, "age": age, "exposure": exposure, "y": claims})


def costs(seed):
    table = policies(seed)
    return table.assign(y=np.random.default_rng(seed).gamma(table.y, 900).round())


def drawn(draw, **more):
    def table(seed):
        rng = np.random.default_rng(seed)
        others = {name: other(rng) for name, other in more.items()}
        return policies(seed)[["power", "age"]].assign(y=draw(rng), **others)

    return table


def renamed(table, **titles):
    return lambda seed: table(seed).rename(columns=titles)


def proposal(folder, table, label="y", **options):
    files = {f"{seed}.csv": table(seed).rename(columns={"y": label}) for seed in range(3)}
    task = proposed(folder, files, label, **options)["task"]
    return task["kind"], task.get("distribution"), task.get("exposure")


def grades(rng):
    """The shares are those of `num` in the four heart files."""
    return rng.choice(5, 600, p=np.array([411, 265, 109, 107, 28]) / 920)


CLASSES = ("classification", None, None)
UNEXPOSED = drawn(lambda rng: rng.poisson(0.4, 600))


@pytest.mark.parametrize(
    ("table", "label", "expected"),
    [
        (policies, "claim_count", ("regression", "poisson", "exposure")),
        (policies, "y", ("regression", "poisson", "exposure")),
        (renamed(policies, exposure="YearsInsured"), "ClaimNb", ("regression", "poisson", "YearsInsured")),
        (UNEXPOSED, "y", ("regression", "poisson", None)),
        (drawn(lambda rng: rng.poisson(0.03, 600).clip(max=1)), "numclaims", ("regression", "poisson", None)),
        (drawn(lambda rng: rng.poisson(9, 600)), "visits", ("regression", "poisson", None)),
        (costs, "y", ("regression", "tweedie", "exposure")),
        (drawn(lambda rng: rng.integers(25, 350, 600)), "y", ("regression", None, None)),
        (drawn(grades), "num", CLASSES),
        (drawn(lambda rng: rng.integers(0, 10, 600)), "number", CLASSES),
        (UNEXPOSED, "severity", CLASSES),
        (drawn(lambda rng: rng.integers(0, 2, 600)), "claims", CLASSES),
    ],
)
def test_init_tells_counts_and_amounts_from_classes_and_other_numbers(tmp_path, table, label, expected):
    assert proposal(tmp_path, table, label) == expected


def test_a_length_is_an_exposure_only_if_the_count_is_proportional_to_it(tmp_path, tmp_path_factory):
    def cohort(seed):
        table = renamed(policies, exposure="months")(seed)
        rng = np.random.default_rng(seed)
        return table.assign(y=rng.poisson(6 * table.months), duration=rng.uniform(1, 9, 600).round(1))

    assert proposal(tmp_path, cohort, "n_falls")[2] == "months"
    assert (
        proposal(
            tmp_path_factory.mktemp("other"), lambda seed: cohort(seed).drop(columns="months"), "n_falls"
        )[2]
        is None
    )


def test_a_rate_is_not_divided_by_its_exposure_again(tmp_path):
    def premiums(seed):
        return costs(seed).eval("y = y / exposure")

    assert proposal(tmp_path, premiums, "pure_premium") == ("regression", "tweedie", None)


def test_init_takes_the_users_word(tmp_path):
    assert proposal(tmp_path, policies, distribution="tweedie", exposure="") == ("regression", "tweedie", "")


def test_a_private_market_gets_a_normal_count_that_is_never_negative_and_refuses_any_other(tmp_path):
    assert proposal(tmp_path, policies, "claim_count", epsilon=3) == ("regression", None, None)
    market = alphatune.Market.from_toml(tmp_path / "deal" / "market.toml")
    schema = alphatune.check(market).agreed.data_schema
    assert (schema.distribution, schema.never_negative) == ("normal", True)
    for key, value in {"task.distribution": "poisson", "task.exposure": "exposure"}.items():
        with pytest.raises(InputError, match=rf"{key}: .*\[privacy\]"):
            alphatune.check(market.replace({key: value}))


@pytest.mark.parametrize(
    ("table", "keys", "expected"),
    [
        (policies, {}, ("poisson", True)),
        (costs, {}, ("tweedie", True)),
        (costs, {"distribution": "normal"}, ("normal", True)),
        (costs, {"loss": "torch.nn:L1Loss"}, ("normal", True)),
        (drawn(lambda rng: rng.integers(0, 2, 600)), {}, ("normal", True)),
        (lambda seed: costs(seed).eval(f"y = y + 90 * {seed} * age"), {}, ("normal", False)),
    ],
)
def test_members_agree_the_distribution_that_the_terms_leave_open(table, keys, expected):
    schema = agreed(table(0), table(1), label="y", kind="regression", **keys).schema
    assert (schema.distribution, schema.never_negative) == expected


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ({"label": "claim_count"}, "regression"),
        ({"label": "y", "exposure": "years"}, "regression"),
        ({"label": "claim_count", "kind": "classification"}, "classification"),
        ({"label": "claim_count", "classes": {"none": 0, "some": [1, 2]}}, "classification"),
        *(
            ({"label": name}, "classification")
            for name in ("num", "county", "no_claims", "n_stage", "discount")
        ),
    ],
)
def test_a_market_file_that_plainly_asks_for_a_count_is_a_regression(task, kind):
    members = {name: {"data": policies(0)} for name in "ab"}
    assert alphatune.Market(members=members, task=task, rules={"reserve": "5"}).terms.task.kind == kind


COUNTS = {"label": "y", "kind": "regression", "exposure": "exposure"}


@pytest.mark.parametrize("cell", [0, -1, None, np.inf, "a year"])
def test_a_bad_exposure_is_refused_by_its_row(tmp_path, cell):
    table = policies(0).astype({"exposure": object})
    table.loc[5, "exposure"] = cell
    table.to_csv(tmp_path / "a.csv", index=False)
    message = refusal(tmp_path / "a.csv", **COUNTS)
    assert "row 7" in message
    assert "is not an exposure" in message


def test_a_negative_count_is_refused_by_its_row():
    table = policies(0)
    table.loc[5, "y"] = -2
    assert "cannot be negative" in refusal(table, **COUNTS, distribution="poisson")


def test_exposures_in_days_beside_years_are_refused_and_those_of_fleets_are_not():
    days = policies(1).eval("exposure = exposure * 365")
    assert "Convert it to one unit" in refusal(policies(0), days, **COUNTS)
    assert agreed(policies(0), days, **COUNTS, keep=["exposure"]).schema.exposure
    assert agreed(policies(0), days.eval("y = y * 365"), **COUNTS).schema.exposure


def test_an_exposure_is_no_input_and_one_that_is_not_named_is_pointed_out():
    named = agreed(policies(0), policies(1), **COUNTS)
    assert [feature.name for feature in named.schema.features] == ["age", "power"]
    assert "exposure = 'exposure'" in agreed(policies(0), policies(1), **COUNTS | {"exposure": None}).warnings


def test_whether_a_prediction_may_be_negative_follows_the_new_rows_under_an_earlier_schema():
    task = {"label": "y", "kind": "regression", "distribution": "normal"}
    signed, unsigned = costs(0).eval("y = y + 900 * age ** 3 * exposure"), costs(0)
    for before, after in ((signed, unsigned), (unsigned, signed)):
        pinned = agreed(before, **task).schema
        assert agreed(after, **task, pinned_schema=pinned).schema.never_negative is (after is unsigned)
