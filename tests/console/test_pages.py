"""What the console says of the market, of the member's data and of its results."""

import re
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from alphatune.consortium import decisions, node_status
from alphatune.consortium.bulletin import Bulletin
from alphatune.coordinator import loop
from alphatune.errors import InputError
from alphatune.member import bidding
from alphatune.protocol.federation import Silence
from alphatune.records import files, member_log
from alphatune.records.entries import Absent
from alphatune.records.store import open_store
from tests.console.markets import BUYER, SELLER
from tests.console.visits import visiting
from tests.markets import command

TABS = ["", "offer", "terms", "data", "sent", "results"]


@contextmanager
def running_node(out, phase="commit", round=None, **waiting_for):
    reporter, left = node_status.Reporter(out), dict.fromkeys(waiting_for, 13 * 86_400)
    with reporter.running():
        counts = {"round": round, "rounds": round and 30, "awaited": len(waiting_for)}
        reporter.heard(Bulletin(phase=phase, waiting_for=waiting_for, seconds_left=left, **counts))
        yield


def drop(out, name):
    with open_store(out) as store:
        absent = Absent.now({name: Silence(cause="no-offer", waited=14 * 86_400)})
        store.commit_between_steps(absent.entry())


def test_the_overview_says_who_is_awaited_why_and_for_how_long(undecided):
    with visiting(undecided) as visitor, running_node(undecided, north="no-bid", west="away", nobody="late"):
        page = visitor.get().page
    assert "Your offer is awaited" in page.text and "You have 13 days left to decide" in page.text
    assert page.column("members", "where it stands") == {
        "north (you)": "Awaited: no offer yet. It is dropped in 13 days.",
        "west": "Awaited: not connected. It is dropped in 13 days.",
        SELLER: "Taking part",
    }


def test_progress_follows_the_operator_while_the_node_has_no_work(undecided):
    decisions.offer(undecided, "0")
    with visiting(undecided) as visitor, running_node(undecided, "tune", 7, north="working"):
        text = visitor.get().text
    assert "Nothing is needed from you now" in text and "Offers done Train round 7 of 30 Settle" in text
    assert "waiting for" not in text


def test_a_node_that_is_stopped_or_out_of_touch_is_pointed_out_and_old_news_is_not_shown(undecided):
    with visiting(undecided) as visitor:
        with running_node(undecided, west="away"):
            status, long_ago = node_status.read(undecided), datetime.now(UTC) - timedelta(hours=1)
            (undecided / ".node.json").write_text(
                status.model_copy(update={"heard_at": long_ago}).model_dump_json()
            )
            text = visitor.get().text
            assert "has not heard from the operator since" in text and "Awaited" not in text
        assert "Your node is not running" in visitor.get("offer").text


def test_a_member_that_was_dropped_is_named_with_the_cause(undecided):
    drop(undecided, "west")
    with visiting(undecided) as visitor:
        assert "west was dropped before it made an offer, as the 14 days" in visitor.get().text


def test_a_member_that_was_dropped_itself_is_told_so_and_can_make_no_offer(undecided):
    with visiting(undecided) as visitor:
        shown = visitor.get("confirm?bid=9").shown
        drop(undecided, BUYER)
        answer = visitor.post("confirm?bid=9", shown=shown)
        assert answer.status == 409 and "The market has gone on without you" in answer.text
    with pytest.raises(InputError, match="too late: north was dropped"):
        decisions.offer(undecided, "9")
    assert not bidding.is_placed(undecided)


def test_a_void_market_gives_its_reason_as_text_and_no_bill(undecided):
    with open_store(undecided) as store:
        loop.void(store, "<script>the lease ended</script>")
    with visiting(undecided) as visitor:
        assert {visitor.get(tab).status for tab in TABS} == {200}
        for tab in ("", "results"):
            text = visitor.get(tab).text
            assert "void, and nobody pays" in text and "<script>the lease ended</script>" in text
            assert "Invoices" not in text and "Final model" not in text


def test_what_has_left_accounts_for_every_line_of_the_log_in_words(settled):
    with visiting(settled) as visitor:
        times = visitor.get("sent").page.column("sent", "times")
    assert sum(map(int, times.values())) == len([*member_log.read_log(settled)])
    assert "Model updates" in times and not any(title.startswith("Answers to") for title in times)


def test_a_buyer_has_its_invoices_and_three_models_and_a_seller_has_no_final_one(moments, settled, tmp_path):
    def links(visitor):
        return re.findall(r'href="files/([^"]+)"', visitor.get("results").body.decode())

    with visiting(settled) as visitor:
        assert {visitor.get(f"files/{link}").status for link in links(visitor)} == {200}
        invoices = {f"invoices/{path.name}" for path in (settled / files.INVOICES).iterdir()}
        assert invoices and {*invoices, "statement.html", "invoices.csv", "own-model.safetensors"} <= {
            *links(visitor)
        }
        assert visitor.get("files/final-model.safetensors").body == (settled / files.PERSONAL).read_bytes()
    with visiting(shutil.copytree(moments["settled"][SELLER], tmp_path / "seller")) as visitor:
        assert (
            "free-sample.safetensors" in links(visitor)
            and "You pay the operator" in visitor.get("results").text
        )
        assert visitor.get("files/final-model.safetensors").status == 404


def test_an_evaluation_that_needs_rows_says_how_to_write_it_and_is_then_shown(settled):
    with visiting(settled) as visitor:
        assert str(settled / "evaluation.html") in visitor.get("evaluation").text
        (settled / "evaluation.html").write_text("<h1>On the audit's rows</h1>")
        assert visitor.get("evaluation").text == "On the audit's rows"


def test_data_that_the_node_found_unfit_is_not_said_to_fit(undecided):
    refusal = next(sent for sent in member_log.read_log(undecided) if sent.request == "agree")
    member_log.write_log(
        undecided, [refusal.model_copy(update={"body": '{"problems": ["it has no class 2"]}'})]
    )
    with visiting(undecided) as visitor:
        text = visitor.get("data").text
    assert "Your data does not fit the terms" in text and "it has no class 2" in text


def test_records_that_do_not_verify_raise_an_alarm_and_a_damaged_model_is_not_offered(settled):
    (settled / files.PAYMENTS).write_text("member,payment\n")
    (settled / files.PERSONAL).write_bytes(b"damaged")
    with visiting(settled) as visitor:
        text = visitor.get("results").text
    assert "Check before paying" in text and "The records verify" not in text
    assert "final-model.safetensors" not in text and "missing or damaged" in text


@pytest.mark.parametrize("run", ["signed", "signed-unfinished"])
def test_a_directory_of_the_last_release_opens(tmp_path, run):
    stored = Path(__file__).parents[1] / "records" / "format-2" / run / "members" / "a"
    with visiting(shutil.copytree(stored, tmp_path / "out")) as visitor:
        assert {visitor.get(tab).status for tab in TABS} == {200}
        assert (
            visitor.get("data").page.column("columns", "the operator is told")["ward"].endswith("north, west")
        )


def test_the_terminal_shows_the_same_standing(undecided, capsys):
    with running_node(undecided, west="away"):
        status, out, _ = command(capsys, "member", "status", undecided)
    text = " ".join(out.split())
    assert status == 0 and "Your offer is awaited" in text and "The market is waiting for west." in text
    assert "Your data fits the terms" in text and "Model updates" in text
