import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import alphatune
from alphatune.protocol.messages import Bid, Commitment
from alphatune.records.files import sha256
from tests.markets import command, market, member_data, pair

THREE = {name: member_data(seed, 32) for seed, name in enumerate("abc")}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    alphatune.run(market({"rounds": 2}, THREE), folder, {"a": "100", "b": "7.77"})
    return folder


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """A run in which members report benefit themselves."""
    folder = tmp_path_factory.mktemp("probed")
    keys = {"rounds": 1, "appraisal.method": "probe", "personal.enabled": False}
    alphatune.run(market(keys, THREE), folder, {"a": "100"})
    return folder


@pytest.fixture
def run(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "run"))


def lines(folder):
    return (folder / "ledger.jsonl").read_bytes().splitlines(keepends=True)


def failure(folder, ledger=None):
    if ledger is not None:
        (folder / "ledger.jsonl").write_bytes(b"".join(ledger))
    with pytest.raises(alphatune.VerificationError) as refusal:
        alphatune.verify(folder)
    return str(refusal.value)


def rechained(raw_lines, kind, edit):
    """The ledger of an operator who edits the first entry of a kind and then mends the chain.

    An edit that changes no value gives the same bytes back, so whatever fails is the edit's doing.
    """
    previous, pending = "0" * 64, True
    for line in map(json.loads, raw_lines):
        if pending and line["kind"] == kind:
            body, pending = json.loads(line["body"]), False
            edit(body)
            if body != json.loads(line["body"]):
                line["body"] = json.dumps(body)
        raw = json.dumps(line | {"previous": previous}, separators=(",", ":")).encode()
        previous = sha256(raw)
        yield raw + b"\n"


def with_commitments_forged(raw_lines):
    """On one machine nothing is signed, so whoever has seen the bids can also commit to them afresh."""
    parsed = [json.loads(raw) for raw in raw_lines]
    market = next(sha256(raw[:-1]) for raw in raw_lines if json.loads(raw)["kind"] == "bidding")
    bids = {line["author"]: Bid.model_validate_json(line["body"]) for line in parsed if line["kind"] == "bid"}
    for line in parsed:
        if line["kind"] == "commitment":
            digest = bids[line["author"]].commitment(market, line["author"])
            line["body"] = Commitment(digest=digest).model_dump_json()
    return rechained(map(json.dumps, parsed), None, None)


def favour_c(pilots):
    for matrix in pilots["benefit"]:
        matrix[2][0] = 9.0


def test_altering_dropping_or_reordering_any_line_fails(run):
    whole = lines(run)
    for i, line in enumerate(whole):
        before, after = whole[:i], whole[i + 1 :]
        for damaged in ([line.replace(b"{", b"{ ", 1)], [], [line, line]):
            assert "line" in (said := failure(run, [*before, *damaged, *after])) or "ledger_hash" in said
        if after:
            assert f"line {i + 1}" in failure(run, [*before, after[0], line, *after[1:]])


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("result.json", b'"7.77"', b'"7.78"', "bids.b"),
        ("result.json", b'"appraisal": 4.0', b'"appraisal": 2.0', "cost.appraisal"),
        ("payments.csv", b"b,7.77", b"b,7.78", "line 3"),
        ("transfers.csv", b"a,b,", b"a,c,", "line 2"),
        ("openings.jsonl", b'loss\\":', b'loss\\":1', "opening does not match"),
        ("schema.json", b'"target_scale": 1.0', b'"target_scale": 2.0', "not the schema"),
    ],
)
def test_a_changed_cent_or_figure_is_named(name, old, new, said, run):
    content = (run / name).read_bytes()
    assert old in content
    (run / name).write_bytes(content.replace(old, new, 1))
    assert said in failure(run)


@pytest.mark.parametrize("name", ["model.safetensors", "fedavg.safetensors"])
def test_a_changed_byte_of_a_model_fails_with_status_1(name, run, capsys):
    content = bytearray((run / name).read_bytes())
    content[-1] ^= 1
    (run / name).write_bytes(content)
    status, _, err = command(capsys, "verify", run)
    assert status == 1 and name in err


@pytest.mark.parametrize(
    ("kind", "edit", "said"),
    [
        ("pilots", favour_c, "(bid): the bid of a differs from its commitment"),
        ("pilots", lambda body: body["benefit"].pop(), "a matrix of all members for each pilot"),
        ("bid", lambda body: body.update(amount="1.00"), "differs from its commitment"),
        ("cleared", lambda body: body["payments"].update(a="0.00"), "(cleared): payments.a"),
        ("tuning-round", lambda body: body["influence"].update(a=0.5), "(tuning-round): influence.a is 0.5"),
        ("settled", lambda body: body["payments"].update(a="0.00"), "(settled): payments.a"),
    ],
)
def test_mending_the_chain_does_not_hide_an_entry_that_the_rest_contradicts(kind, edit, said, run):
    whole = lines(run)
    assert list(rechained(whole, kind, lambda body: None)) == whole
    assert said in failure(run, rechained(whole, kind, edit))


def test_a_rewritten_benefit_with_forged_commitments_is_caught_by_the_payments_that_it_would_give(run):
    whole = lines(run)
    assert list(with_commitments_forged(whole)) == whole
    rewritten = list(rechained(whole, "pilots", favour_c))
    assert re.search(
        r"\(cleared\): payments.*the rule gives", failure(run, with_commitments_forged(rewritten))
    )


def test_a_members_report_of_benefit_cannot_be_dropped_or_rewritten(probed, tmp_path):
    run, whole = shutil.copytree(probed, tmp_path / "run"), lines(probed)
    dropped = rechained(whole, "benefit", lambda body: (body["benefit"].pop("c"), body["error"].pop("c")))
    assert "c to a is missing" in failure(run, dropped)
    rewritten = list(rechained(whole, "benefit", lambda body: body["benefit"].update(c=9.0)))
    assert "(bid): the bid of a differs from its commitment" in failure(run, rewritten)
    assert re.search(
        r"\(cleared\): payments.*the rule gives", failure(run, with_commitments_forged(rewritten))
    )


def test_verify_says_what_it_could_not_check(run):
    (run / "openings.jsonl").unlink()
    (run / "fedavg.safetensors").unlink()
    verification = alphatune.verify(run)
    assert [("sealed" in gap, "fedavg" in gap) for gap in verification.unchecked] == [
        (True, False),
        (False, True),
    ]
    assert "result.json" in verification.checked


@pytest.mark.parametrize("name", ["statements/a.html", "report.html", "members/a/bid-*.json"])
def test_a_file_whose_amount_was_edited_is_listed_as_not_checked(name, run, capsys):
    (path,) = run.glob(name)
    assert not alphatune.verify(run).unchecked and b"100.00" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"100.00", b"190.00", 1))
    status, out, _ = command(capsys, "verify", run)
    assert status == 0 and f"not checked  {path.relative_to(run).as_posix()}, which d" in out
    assert len(alphatune.verify(run).unchecked) == 1


@pytest.mark.parametrize(
    "name", ["owed.csv", "statements/e.html", "invoices/2027/a.pdf", "members/a/owed.txt"]
)
def test_any_file_that_the_ledger_does_not_give_is_listed_as_not_checked(name, run):
    (run / name).parent.mkdir(parents=True, exist_ok=True)
    (run / name).write_text("a owes b 5.00")
    assert alphatune.verify(run).unchecked == (f"{name}, which is not drawn from this ledger",)


def test_transfers_under_a_rule_with_one_pot_fail(run, tmp_path):
    alphatune.run(pair({"rounds": 1, "rules.payment": "paper"}), tmp_path / "paper")
    shutil.copy(run / "transfers.csv", tmp_path / "paper")
    assert "one pot" in failure(tmp_path / "paper")


def test_previews_are_checked_against_the_appraisal_even_after_other_terms_have_settled(tmp_path):
    alphatune.appraise(pair(), tmp_path)
    alphatune.run(pair({"rules.reserve": "70"}), tmp_path)
    assert "8 pages, drawn again from the ledger" in alphatune.verify(tmp_path).checked
    shutil.copy(tmp_path / "previews" / "a.html", tmp_path / "previews" / "b.html")
    assert [gap.split(",")[0] for gap in alphatune.verify(tmp_path).unchecked] == ["previews/b.html"]


def test_raw_scores_enter_the_ledger_only_as_salted_hashes(original):
    loss = repr(alphatune.load(original).scores["a"]["delivered"]["loss"])
    assert (
        loss in (original / "openings.jsonl").read_text()
        and loss not in (original / "ledger.jsonl").read_text()
    )


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abcz"), inner, max_size=3),
    max_leaves=4,
)


@given(data=st.data())
def test_damaged_bytes_give_a_verdict_and_no_traceback(original, tmp_path_factory, data):
    run = shutil.copytree(original, tmp_path_factory.getbasetemp() / "bytes", dirs_exist_ok=True)
    whole = b"".join(lines(original))
    start = data.draw(st.integers(0, len(whole) - 1))
    damaged = (
        whole[:start] + data.draw(st.binary(max_size=8)) + whole[start + data.draw(st.integers(1, 500)) :]
    )
    assert damaged == whole or failure(run, [damaged])


@given(data=st.data())
def test_a_well_chained_ledger_with_any_field_replaced_gives_a_verdict_and_no_traceback(
    original, tmp_path_factory, data
):
    def replace_a_field(body):
        key = data.draw(st.sampled_from(sorted(body)))
        if isinstance(body[key], dict) and body[key] and data.draw(st.booleans()):
            replace_a_field(body[key])
        else:
            body[key] = data.draw(JSON)

    run = shutil.copytree(original, tmp_path_factory.getbasetemp() / "fields", dirs_exist_ok=True)
    kinds = {line["kind"] for line in map(json.loads, lines(original)) if line["body"].startswith("{")}
    edited = list(rechained(lines(original), data.draw(st.sampled_from(sorted(kinds))), replace_a_field))
    assert edited == lines(original) or failure(run, edited)
