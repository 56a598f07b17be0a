from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

from alphatune.coordinator.agreement import agree, describe
from alphatune.schema import Schema
from alphatune.serving.prediction import prepare_inputs
from alphatune.tasks import classification
from alphatune.terms import MemberConfig, TaskTerms
from tests.data.consortium import agreed, hold, patients, refusal, whole


def labelled(*labels):
    return patients(label=np.resize(labels, 60))


def test_columns_align_by_name_and_categories_by_value():
    first = patients(grade=["1", "2", "3"] * 20)
    second = patients(grade=[1.0, 2.0, 1.0] * 20).iloc[:, ::-1]
    market = agreed(whole(first), whole(second), categorical=["grade"], ignore=["age", "income", "city"])
    assert market.schema.features[0].categories == ("1", "2", "3")
    assert market.inputs("a")[:3].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert market.inputs("b")[:3].tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_real_differences_are_reported_together_by_member_and_column():
    message = refusal(
        patients(), patients(age=np.repeat(["young", "old"], 30)).rename(columns={"income": "incomes"})
    )
    assert "Column 'age' holds numbers at a; words at b" in message
    assert "Column 'income' is held by a but not by b" in message
    assert 'set `rename = { "incomes" = "income" }` for the member b' in message


def test_other_spellings_do_not_pass_in_silence():
    first, second = (patients(sex=np.repeat(words, 30)) for words in (["m", "f"], ["male", "female"]))
    assert "f/m at a; female/male at b" in agreed(first, second).warnings


def test_other_units_are_refused_until_the_terms_say_that_they_are_one():
    members = patients(), patients(seed=1, income=patients().income / 1000)
    assert "Column 'income' averages" in (message := refusal(*members))
    assert 'set `keep = ["income"]`' in message
    assert "income" in [feature.name for feature in agreed(*members, keep="income").schema.features]
    assert "$ at a; € at b" in refusal(patients(income="$5"), patients(income="5 €"))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["No", "Yes"], [0, 1]),
        (["No", "Yes"], [False, True]),
        (["N", "Y"], ["healthy", "sick"]),
        (["Yes"], [0, 1]),
        ([-1, 1], [0, 1]),
        (["<=50K", ">50K"], ["<=50K.", ">50K."]),
    ],
)
def test_two_codes_for_the_same_labels_are_refused_with_both_sets(ours, theirs):
    message = refusal(labelled(*ours), labelled(*theirs))
    assert "/".join(map(str, ours)) + " at a" in message
    assert "/".join(map(str, theirs)) + " at b" in message
    assert "`task.classes`" in message


def test_declared_classes_join_two_codes_in_any_order_of_keys():
    members = whole(labelled("No", "Yes")), whole(labelled(0.0, 1.0))
    market = agreed(*members, classes={"well": ["no", 0], "ill": ["YES", 1]})
    assert market.rows("a").targets.tolist() == market.rows("b").targets.tolist() == [1, 0] * 30
    assert market.schema == agreed(*members, classes={"ill": ["YES", 1], "well": ["no", 0]}).schema
    assert "row 1: column 'label' has 'No', which no class" in refusal(*members, classes={"x": [0], "y": [1]})


@pytest.mark.parametrize("groups", [([0, 1], [2, 10]), (["cat", "dog"], ["ship", "truck"])])
def test_members_may_hold_disjoint_classes_and_are_told_so(groups):
    market = agreed(*(whole(labelled(*group)) for group in groups))
    assert market.schema.classes == tuple(str(name) for group in groups for name in group)
    assert market.schema.class_counts == (30, 30, 30, 30)
    assert "make 4 classes" in market.warnings


def test_a_member_with_one_class_has_rows():
    market = agreed(labelled("No", "Yes"), whole(labelled("YES")))
    assert market.rows("b").targets.tolist() == [1] * 60
    assert "needs 2 to" in refusal(labelled("yes"), labelled("yes"))


def test_none_is_a_class():
    assert agreed(labelled("None", "Mild")).schema.classes == ("Mild", "None")


def test_scaling_is_shared_and_survives_a_constant_and_an_empty_column():
    def member(dose):
        return whole(pd.DataFrame({"dose": dose, "flat": 0.1, "label": [0, 1] * 10}))

    market = agreed(member(2.0), member(6.0), member(np.nan))
    dose, flat = Schema.model_validate_json(market.schema.model_dump_json()).features
    assert (dose.mean, dose.scale, flat.scale) == (4, 2, 1)
    firsts = torch.stack([market.inputs(name)[0] for name in "abc"])
    torch.testing.assert_close(firsts, torch.tensor([[-1.0, 0, 0], [1, 0, 0], [0, 1, 0]]))


def test_a_regression_target_is_standardised_over_all_members():
    frames = [patients(seed=seed) for seed in (1, 2)]
    market = agreed(*frames, label="income", kind="regression")
    held = [
        frame.income[data.splits["train"]]
        for frame, data in zip(frames, market.members.values(), strict=True)
    ]
    incomes = np.concatenate(held)
    assert (market.schema.target_mean, market.schema.target_scale) == pytest.approx(
        (incomes.mean(), incomes.std())
    )
    restored = market.rows("a").targets * market.schema.target_scale + market.schema.target_mean
    assert restored.tolist() == pytest.approx(held[0].tolist(), rel=1e-6)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("who", [f"Person {number}" for number in range(60)]),
        ("Surname", ["Okafor", "Lindqvist"] * 30),
        ("PatientId", [771_001, 771_002] * 30),
        ("ref", range(771_000, 771_060)),
        ("card", [str(7_710_000_000_000_000_000 + number) for number in range(60)]),
    ],
)
def test_names_and_record_numbers_never_leave_the_member(column, values):
    market = agreed(patients(**{column: values}))
    view = market.profiles["a"].columns[column.lower()]
    assert (view.moments, view.categories) == (None, ())
    assert f"Column {column.lower()!r} is left out" in market.warnings
    assert "`task.ignore`" in market.warnings


def test_a_rare_value_and_a_lone_number_stay_with_their_owner():
    frame = patients(city=["Tristan"] * 4 + ["Bern"] * 56, debt=[98_765] + [0] * 59, dose=[4.5] + [None] * 59)
    columns = hold(whole(frame)).profile.columns
    assert columns["city"].categories == ("bern",)
    assert (columns["debt"].moments.mean, columns["debt"].moments.variance) == (0, 0)
    assert columns["dose"].moments is None


def test_one_patients_visits_do_not_make_a_value_common():
    frame = patients(who=np.arange(60) // 6, job=["astronaut"] * 6 + ["nurse"] * 54)
    config = MemberConfig(
        data=frame, validation=patients(seed=1, who=98, job="cook"), test=patients(seed=2, who=99, job="cook")
    )
    assert hold(config, group="who").profile.columns["job"].categories == ("nurse",)


def test_a_label_that_identifies_rows_is_refused_before_it_is_disclosed():
    assert "60 different labels in 60 rows" in refusal(patients(), label="income")


def test_statistics_come_from_training_rows_only():
    config = whole(patients()).model_copy(update={"test": patients(age=85, city="Oslo")})
    assert hold(config).profile.columns == hold(whole(patients())).profile.columns


def test_a_misspelt_column_to_ignore_is_refused():
    assert "Is it 'income'?" in refusal(patients(), ignore=["incom"])


def test_the_order_of_members_is_irrelevant():
    profiles = agreed(*(patients(seed=seed) for seed in range(4))).profiles
    assert agree(profiles, TaskTerms()) == agree(dict(reversed(profiles.items())), TaskTerms())


def test_a_pinned_schema_is_kept_and_checked():
    schema = agreed(patients(), patients(seed=1)).schema
    assert agreed(patients(seed=2), pinned_schema=schema).schema == schema
    message = refusal(labelled("yes", "maybe").drop(columns="age"), pinned_schema=schema)
    assert "no class 'maybe'" in message
    assert "lacks the column 'age'" in message


def test_a_small_validation_set_is_warned_of():
    market = agreed(patients(), patients(300, seed=1))
    assert f"few at a ({market.profiles['a'].rows.validation})." in market.warnings


def test_the_overview_has_a_cell_for_each_member():
    market = agreed(patients(), patients(city="Bern"))
    header, rows = describe(market.profiles, market.schema).table
    assert header == ["", "agreed", "a", "b"]
    assert ["city", "category (4)", "3 common", "1 common"] in rows


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("dropped", [[], ["label"]])
def test_new_rows_are_prepared_as_the_members_were(header, dropped, tmp_path):
    frame = patients(seen=pd.date_range("2024-01-01", periods=60))
    market = agreed(whole(frame), columns=None if header else list(frame))
    frame[:1].drop(columns=dropped).to_csv(tmp_path / "new.csv", index=False, header=header)
    assert torch.equal(
        prepare_inputs(tmp_path / "new.csv", market.schema).take(slice(None)), market.inputs()[:1]
    )


def test_a_new_row_is_never_dropped_for_being_empty():
    market = agreed(patients())
    new = pd.DataFrame({"age": [None, 30], "income": [None, 2000.0], "city": [None, "Atlantis"]})
    inputs = prepare_inputs(new, market.schema).take(slice(None))
    assert inputs[0].tolist() == [0] * 5
    assert inputs[1, 1:4].tolist() == [0, 0, 0]


def test_having_a_phone_is_no_phone_number():
    assert hold(patients(phone=np.repeat([0, 1], 30))).profile.columns["phone"].kind == "number"


def test_disjoint_classes_draw_no_warning_when_one_member_holds_them_all():
    assert "labels differ" not in agreed(labelled(0, 1), labelled(2, 3), labelled(0, 1, 2, 3)).warnings


def test_the_labels_of_many_members_are_not_read_once_for_each_pair(monkeypatch):
    rng, usual = np.random.default_rng(0), hold(labelled(0, 1)).profile
    held = [dict.fromkeys(map(str, rng.choice(30, 10, replace=False)), 9) for _ in range(60)]
    profiles = {f"m{i}": usual.model_copy(update={"classes": own}) for i, own in enumerate(held)}
    monkeypatch.setattr(classification, "_bare", read := mock.Mock(wraps=classification._bare))
    assert len(agree(profiles, TaskTerms()).schema.classes) == 30 == read.call_count
