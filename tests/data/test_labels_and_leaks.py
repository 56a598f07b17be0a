"""Labels as they really come, and the columns that give them away."""

import re

import numpy as np
import pandas as pd
import pytest

from alphatune.errors import InputError
from tests.data.consortium import agreed, hold, proposed, refusal, whole


def admissions(seed=0, rows=300, **derived):
    """Each of `derived` makes a column from the table and a generator."""
    random = np.random.default_rng(seed)
    age, pulse = random.normal(size=(2, rows))
    frame = pd.DataFrame({"age": age, "pulse": pulse, "cost": np.exp(age + random.normal(size=rows))})
    frame["died"] = (age + random.normal(size=rows) > 0.8).astype(int)
    return frame.assign(**{name: make(frame, random) for name, make in derived.items()})


def two(**derived):
    return {"a.csv": admissions(0, **derived), "b.csv": admissions(1, **derived)}


CERTAIN = {
    "certificate": ("died", lambda f, r: np.where(f.died, r.choice(["heart", "lung"], len(f)), "")),
    "autopsy_hours": ("died", lambda f, r: np.where(f.died * r.random(len(f)) > 0.4, f.pulse, np.nan)),
    "follow_up_score": ("died", lambda f, r: np.where(f.died, np.nan, f.pulse)),
    "outcome": ("died", lambda f, r: f.died),
    "died_risk": ("died", lambda f, r: f.died + r.random(len(f))),
    "cost_in_thousands": ("cost", lambda f, r: (f.cost / 1000).round(6)),
}
DOUBTFUL = {
    "discharged_to": ("died", lambda f, r: np.where(f.died, "morgue", r.choice(["home", "rehab"], len(f)))),
    "funeral_grant": ("died", lambda f, r: f.died * r.uniform(100, 900, len(f))),
    "recovered": ("died", lambda f, r: f.died * (r.random(len(f)) < 0.7) * r.uniform(100, 900, len(f))),
    "icd": (
        "died",
        lambda f, r: np.where(
            f.died, np.char.add("I", r.integers(0, 40, len(f)).astype(str)), "Not applicable"
        ),
    ),
    "billed": ("cost", lambda f, r: np.log(f.cost)),
}


@pytest.mark.parametrize("name", CERTAIN)
def test_init_leaves_out_a_column_that_gives_the_label_away(name, tmp_path):
    label, make = CERTAIN[name]
    assert proposed(tmp_path, two(**{name: make}), label)["task"]["ignore"] == [name]


@pytest.mark.parametrize("name", DOUBTFUL)
def test_init_asks_about_a_column_that_settles_the_label(name, tmp_path):
    label, make = DOUBTFUL[name]
    with pytest.raises(InputError, match=rf"member a.*'{name}'.*`keep = \['{name}'\]`"):
        proposed(tmp_path, two(**{name: make}), label)
    assert proposed(tmp_path, two(**{name: make}), label, keep=[name])["task"]["keep"] == [name]


@pytest.mark.parametrize("name", [*CERTAIN, *DOUBTFUL])
def test_a_member_refuses_a_leak_until_the_terms_name_it(name):
    label, make = (CERTAIN | DOUBTFUL)[name]
    frame = admissions(**{name: make})
    task = {"label": label, "kind": "regression" if label == "cost" else "classification"}
    assert f"column '{name}'" in refusal(frame, **task)
    assert name in hold(frame, keep=[name], **task).profile.columns
    assert name not in hold(frame, ignore=[name], **task).profile.columns


@pytest.mark.parametrize(
    "make",
    [
        lambda f, r: np.where(r.random(len(f)) < 0.2 + 0.6 * f.died, f.pulse, np.nan),
        lambda f, r: np.where(r.random(len(f)) < 0.9, f.died, 1 - f.died),
        lambda f, r: f.died + r.random(len(f)),
        lambda f, r: np.where((f.died == 0) & (r.random(len(f)) < 0.3), "seen", ""),
    ],
)
def test_a_strong_predictor_is_no_leak(make):
    assert "marker" in hold(admissions(rows=2000, marker=make), label="died").profile.columns


def test_a_region_may_settle_the_label_and_a_status_may_not():
    region = admissions(region=lambda f, r: np.where(f.died, "coast", "hills"))
    assert "region" in hold(region, label="died").profile.columns
    status = admissions(status=lambda f, r: np.where(f.died, *(r.choice([*s], len(f)) for s in ("ab", "cd"))))
    assert "column 'status' settles the label" in refusal(status, label="died")


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("ward", "ab"),
        ("plan", "ab"),
        ("transfer_region", "ab"),
        ("region", ("morgue", "coast")),
        ("region", (1, 0)),
    ],
)
def test_a_plain_title_does_not_hide_a_leak(title, values):
    frame = admissions(**{title: lambda f, r: np.where(f.died, *values)})
    assert f"column '{title}' settles the label" in refusal(frame, label="died")


def test_a_text_that_is_written_for_only_one_outcome_is_left_out(tmp_path):
    def note(frame, random):
        return np.where(
            frame.died, [f"the family was told on the ward after {n} hours" for n in frame.index], ""
        )

    assert "column 'note' is filled" in refusal(admissions(note=note), label="died", text=["note"])
    task = proposed(tmp_path, two(note=note), "died")["task"]
    assert task["ignore"] == ["note"] and not task.get("text")


def with_labels(labels, seed=0):
    return admissions(seed, len(labels)).drop(columns="died").assign(label=labels)


@pytest.mark.parametrize("stray", ["ring Ms Example about the biopsy", "4471123", "9"])
def test_a_label_of_few_rows_is_not_disclosed_and_is_refused_by_row(stray, tmp_path):
    ours = with_labels(["0", "1"] * 30 + [stray])
    market = agreed(ours, with_labels(["0", "1"] * 30, 1))
    assert list(market.profiles["a"].classes) == ["0", "1"]
    (problem,) = market.members["a"].problems(market.schema)
    assert problem.startswith("member a, data, row 61: its label is none of the agreed classes")
    with pytest.raises(InputError, match=r"a\.csv, row 62"):
        proposed(tmp_path, {"a.csv": ours, "b.csv": with_labels(["0", "1"] * 30, 1)})
    assert len(stray) < 2 or stray not in problem + (tmp_path / "deal/market.toml").read_text()


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_remark_in_many_rows_of_one_patient_or_in_copies_of_one_row_stays_at_home(is_copied, tmp_path):
    ours = with_labels(["ill", "well"] * 60 + ["ring Ms Example"] * 6)
    ours = ours.take([*range(120), *[120] * 6]) if is_copied else ours.assign(patient_id=np.arange(126) // 6)
    theirs = ours[:120].assign(age=lambda frame: frame.age + 1)
    assert list(hold(ours).profile.classes) == ["ill", "well"]
    with pytest.raises(InputError, match=r"a\.csv, row 122"):
        proposed(tmp_path, {"a.csv": ours, "b.csv": theirs})
    assert "Example" not in (tmp_path / "deal/market.toml").read_text()


def test_a_class_of_a_few_among_a_few_patients_is_disclosed():
    frame = with_labels(["ill"] * 18 + ["well"] * 42).assign(patient_id=np.arange(60) // 6)
    assert list(hold(frame).profile.classes) == ["ill", "well"]


def test_one_patients_number_and_date_of_birth_are_not_disclosed():
    who = np.arange(300) // 6
    born = pd.Timestamp("1970") + pd.to_timedelta(who * 100, "D")
    frame = admissions().assign(
        patient_id=who, born=born, dose=np.where(who, np.nan, 7.25), grant=(who == 0) * 900
    )
    columns = hold(whole(frame), label="died").profile.columns
    assert columns["born"].period == (200, 4700)
    assert columns["dose"].moments is None and columns["grant"].moments.mean == 0


@pytest.mark.parametrize(
    ("members", "classes"),
    [
        ([["AA", "Aa", "aa"], ["aa", "AA"]], ["AA", "Aa", "aa"]),
        ([["AA", "aa"], ["aa", "AA"]], ["AA", "aa"]),
        ([["AABB", "AaBb"], ["aabb", "AaBb"]], ["AABB", "AaBb", "aabb"]),
        ([[*"abcdefghijABCDEFGHIJ"]] * 2, [*"AaBbCcDdEeFfGgHhIiJj"]),
        ([["AA", "BB"], ["aa", "bb"]], ["AA", "BB"]),
        ([["No", "no", "Yes", "Yes"], ["NO", "YES", "YES", "YES", "YES", "YES"]], ["No", "YES"]),
        ([["M", "m", "B", "b"]] * 2, ["B", "M"]),
    ],
)
def test_letter_case_tells_genotypes_and_an_alphabet_apart_and_no_other_labels(members, classes):
    market = agreed(
        *(whole(with_labels(np.resize(labels, 120), seed)) for seed, labels in enumerate(members))
    )
    assert list(market.schema.classes) == classes
    learnt = [classes[index] for index in market.rows().targets[: len(members[0])]]
    assert learnt == members[0] or len(classes) < len({*members[0], *members[1]})


def test_the_terms_can_tell_any_labels_apart_by_letter_case():
    market = agreed(
        whole(with_labels(["Co", "CO", "n"] * 20)), classes={"Co": ["Co"], "CO": ["CO"], "N": ["N"]}
    )
    assert [market.schema.classes[index] for index in market.rows().targets[:3]] == ["Co", "CO", "N"]


def test_members_that_count_two_classes_from_0_and_from_1_are_refused():
    assert "the same labels differently" in refusal(with_labels([0, 1] * 30), with_labels([1, 2] * 30, 1))


def test_a_member_trains_on_its_few_rows_of_a_class_that_is_public():
    ours, theirs = with_labels(["ill", "well"] * 30 + ["Dead"]), with_labels(["ill", "well", "dead"] * 20, 1)
    for market in (agreed(ours, theirs), agreed(ours, classes={c: [c] for c in ("dead", "ill", "well")})):
        assert market.members["a"].problems(market.schema) == []
        assert (market.rows().targets == market.schema.classes.index("dead")).sum() == 1


def test_init_lists_a_class_that_is_rare_at_each_member_and_common_in_all(tmp_path):
    tables = {
        f"{n}.csv": with_labels(["ill", "well"] * 30 + ["dead"] * 3, seed) for seed, n in enumerate("ab")
    }
    assert list(proposed(tmp_path, tables)["task"]["classes"]) == ["dead", "ill", "well"]


def trial(title, seen, censored, label="time"):
    """Two members' tables, in which the even rows had their event."""
    tables = {name: admissions(seed).drop(columns="died") for seed, name in enumerate(["a.csv", "b.csv"])}
    flags = np.where(np.arange(300) % 2, np.resize(censored, 300), seen)
    return {name: f.rename(columns={"cost": label}).assign(**{title: flags}) for name, f in tables.items()}


def events(frame, task):
    keys = {key: task[key] for key in ("label", "kind", "event", "event_values") if key in task}
    return agreed(frame, **keys).members["a"]._labels.events.tolist()


@pytest.mark.parametrize(
    ("title", "seen", "censored", "label"),
    [
        ("CNSR", 0, [1, 1, 2], "AVAL"),
        ("is_censored", "no", "yes", "time"),
        ("censored", 0, 1, "cost"),
        ("censor", "dead", "censored", "days"),
        ("alive", "false", "true", "months"),
        ("status", 1, 0, "time"),
        ("OSCNSR", 0, 1, "AVAL"),
        ("relapse", 1, 0, "weeks"),
    ],
)
def test_init_reads_a_censored_time_by_its_convention(title, seen, censored, label, tmp_path):
    tables = trial(title, seen, censored, label)
    task = proposed(tmp_path, tables, label)["task"]
    assert (task["kind"], task["event"]) == ("survival", title)
    assert events(tables["a.csv"], task) == [1, 0] * 150


@pytest.mark.parametrize(
    ("title", "seen", "censored"),
    [
        ("status", 2, 1),
        ("status", 2, [0, 0, 1]),
        ("cens", 1, 0),
        ("event_free", 1, 0),
        ("not_censored", 1, 0),
    ],
)
def test_codes_that_could_mean_either_are_refused_until_one_is_named(title, seen, censored, tmp_path):
    tables = trial(title, seen, censored)
    with pytest.raises(InputError, match=rf"column '{title}' holds .* `event_values = \[{seen}\]`"):
        proposed(tmp_path, tables, "time")
    assert (
        events(tables["a.csv"], proposed(tmp_path, tables, "time", event_values=[seen])["task"])
        == [1, 0] * 150
    )


def test_times_in_another_unit_and_reversed_events_are_refused_until_kept():
    ours, task = (
        admissions().assign(died=np.arange(300) % 8 == 0),
        {"label": "cost", "kind": "survival", "event": "died"},
    )
    for column, theirs in (("cost", ours.cost * 30), ("died", ~ours.died)):
        assert re.search(rf"keep = \[.{column}.\]", refusal(ours, ours.assign(**{column: theirs}), **task))
        assert agreed(ours, ours.assign(**{column: theirs}), keep=[column], **task).schema.event == "died"


def test_a_label_with_a_long_tail_in_another_unit_is_refused_until_kept():
    ours, theirs, task = admissions(0), admissions(1), {"label": "cost", "kind": "regression"}
    in_cents = theirs.assign(cost=theirs.cost * 100)
    assert 'keep = ["cost"]' in refusal(ours, in_cents, **task)
    assert agreed(ours, in_cents, keep=["cost"], **task).schema.label == "cost"
    assert agreed(ours, theirs.assign(cost=theirs.cost * 5), **task).schema.label == "cost"


def test_a_member_that_writes_the_event_in_other_words_is_refused():
    frame, task = trial("status", "D", "A")["a.csv"], {"label": "time", "kind": "survival", "event": "status"}
    assert "holds none of `task.event_values`" in refusal(frame, event_values=[2], **task)


def test_a_regression_on_censored_times_is_refused_and_a_marital_status_is_no_event(tmp_path):
    assert 'kind = "survival"' in refusal(trial("status", 2, 1)["a.csv"], label="time", kind="regression")
    assert (
        proposed(tmp_path, trial("marital_status", 2, 1, "tenure"), "tenure")["task"]["kind"] == "regression"
    )


@pytest.mark.parametrize("title", ["sbp", "SystolicBP", "bp systolic", "sys_bp"])
def test_init_takes_two_spellings_of_a_name_for_one_column(title, tmp_path):
    tables = two(systolic_bp=lambda f, r: r.normal(130, 20, len(f)))
    tables["b.csv"] = tables["b.csv"].rename(columns={"systolic_bp": title})
    keys = proposed(tmp_path, tables, "died")
    assert (keys["members"]["b"]["rename"], keys["task"]["ignore"]) == ({title: "systolic_bp"}, [])


def test_init_asks_about_two_names_whose_values_are_alike_and_leaves_out_unrelated_columns(tmp_path):
    tables = two(weight=lambda f, r: r.normal(70, 10, len(f)))
    renamed = tables["b.csv"].rename(columns={"weight": "Gewicht"})
    with pytest.raises(InputError, match=r"member b: .* `rename = { 'Gewicht' = 'weight' }`"):
        proposed(tmp_path, tables | {"b.csv": renamed}, "died")
    unrelated = renamed.assign(Gewicht=renamed.Gewicht * 500)
    assert proposed(tmp_path, tables | {"b.csv": unrelated}, "died")["task"]["ignore"] == [
        "Gewicht",
        "weight",
    ]


def test_init_names_the_time_and_the_identifier(tmp_path):
    start = pd.Timestamp("2024-01-01")
    tables = two(
        claim_no=lambda f, r: r.permutation(len(f)),
        discharged=lambda f, r: start + pd.to_timedelta(f.index + r.integers(1, 9, len(f)), "D"),
        admitted=lambda f, r: start + pd.to_timedelta(f.index, "D"),
    )
    task = proposed(tmp_path, tables, "died")["task"]
    assert (task["time"], task["id"], task["ignore"]) == ("admitted", "claim_no", [])
    assert agreed(*tables.values(), label="died").schema.id == "claim_no"
