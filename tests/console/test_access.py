"""Only the member can use its console."""

import logging
import socket
import stat

import pytest

from alphatune.errors import InputError, RunError
from alphatune.member import bidding
from alphatune.records import files
from tests.console.visits import visiting
from tests.deployed.processes import wait_until

PAGES = ["", "offer", "confirm", "withdraw", "terms", "term-sheet", "data", "sent", "results", "pulse"]


def test_nothing_is_shown_or_done_without_the_secret(undecided):
    with visiting(undecided) as visitor:
        shown = visitor.get("confirm?bid=9").shown
        assert {visitor.get(page).status for page in PAGES} == {200}
        for wrong in ("", visitor.secret[:-1], visitor.secret + "x", "%C3%A9" * 43):
            paths = [f"/{wrong}/{page}".replace("//", "/") for page in (*PAGES, "files/preview.html")]
            assert {visitor.request("GET", path).status for path in paths} == {404}
            assert visitor.request("POST", f"/{wrong}/confirm?bid=9", body=f"shown={shown}").status == 404
    assert not bidding.is_placed(undecided)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test:80"},
        {"Origin": "https://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": "null", "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
def test_another_host_name_or_origin_is_refused_even_with_the_secret(undecided, headers):
    with visiting(undecided) as visitor:
        shown = visitor.get("confirm?bid=9").shown
        assert visitor.get("", headers).status == 403
        assert visitor.post("confirm?bid=9", headers, shown=shown).status == 403
        assert visitor.post("withdraw", headers).status == 403
    assert not bidding.is_placed(undecided)


def test_a_link_from_elsewhere_opens_a_page_and_can_decide_nothing(undecided):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document", "Host": "localhost:9000"}
    with visiting(undecided) as visitor:
        shown = visitor.get("confirm?bid=9", link).shown
        assert visitor.get(f"confirm?bid=9&shown={shown}", link).status == 200
        assert visitor.post("withdraw", link).status == 403
    assert not bidding.is_placed(undecided)


def test_every_response_forbids_referrers_caches_frames_and_whatever_is_from_elsewhere(settled):
    with visiting(settled) as visitor:
        for page in (*PAGES, "files/statement.html", "files/sent.jsonl", "nothing"):
            answer = visitor.get(page)
            policy = answer.headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
            assert "script-src" not in policy or "script-src 'sha256-" in policy
            assert (answer.headers["Referrer-Policy"], answer.headers["Cache-Control"]) == (
                "no-referrer",
                "no-store",
            )
            assert visitor.secret.encode() not in answer.body


def test_no_file_is_served_but_those_that_are_offered(settled, tmp_path):
    (tmp_path / "other.html").write_text("not meant")
    (settled / files.INVOICES / "link.html").symlink_to(tmp_path / "other.html")
    unmeant = [".console.json", "bid.json", "openings.jsonl", "checkpoint.safetensors", "invoices/link.html"]
    paths = ["../other.html", "%2e%2e/other.html", "invoices/../../other.html", str(tmp_path / "other.html")]
    with visiting(settled) as visitor:
        assert {visitor.get(f"files/{name}").status for name in (*unmeant, *paths)} == {404}
        assert visitor.get("files/ledger.jsonl").body == (settled / files.LEDGER).read_bytes()


def test_the_address_is_on_loopback_is_stored_privately_and_outlasts_a_restart(undecided):
    with visiting(undecided) as first:
        assert first.url.startswith("http://127.0.0.1:") and first.get().status == 200
    with visiting(undecided) as second:
        assert second.url == first.url and second.get().status == 200
    holders = [
        path for path in undecided.rglob("*") if path.is_file() and first.secret.encode() in path.read_bytes()
    ]
    assert [stat.S_IMODE(path.stat().st_mode) for path in holders] == [0o600]


def test_the_secret_is_replaced_on_request_and_when_another_program_has_the_port(undecided):
    with visiting(undecided) as first:
        pass
    with visiting(undecided, anew=True) as second:
        assert second.request("GET", f"/{first.secret}/").status == 404
    with socket.create_server(("127.0.0.1", second.port)), visiting(undecided) as third:
        assert third.secret != second.secret and third.get().status == 200


def test_a_second_server_gives_the_same_address_and_takes_over_when_the_first_ends(undecided):
    def answers():
        try:
            return second.get().status == 200
        except ConnectionError:
            return False

    first = visiting(undecided)
    url = first.__enter__().url
    with visiting(undecided) as second:
        with pytest.raises(RunError, match="is being served"), visiting(undecided, anew=True):
            pass
        first.__exit__(None, None, None)
        wait_until(answers)
        assert second.url == url


def test_neither_a_malformed_request_nor_a_failing_page_logs_the_secret(undecided, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    with visiting(undecided) as visitor:
        with socket.create_connection(("127.0.0.1", visitor.port)) as raw:
            raw.sendall(f"GET /{visitor.secret}/ HTTP/9.x\r\n\r\n".encode())
            assert b" 400 " in raw.recv(100)
        with (undecided / files.LEDGER).open("ab") as ledger:
            ledger.write(b"damage\n")
        answer = visitor.get()
        assert answer.status == 500 and "This page cannot be shown" in answer.text
    assert visitor.secret not in caplog.text + "".join(capfd.readouterr())


def test_a_directory_that_is_no_nodes_has_no_console(tmp_path):
    with pytest.raises(InputError, match="is not the --out of a node"), visiting(tmp_path):
        pass
    assert not list(tmp_path.iterdir())
