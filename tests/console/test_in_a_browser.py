"""A person uses the console in a real browser."""

import re
import signal
from contextlib import suppress

import pytest

import alphatune
from alphatune.records import files
from tests.console.markets import BUYER, SELLER
from tests.console.parties import Loopback
from tests.console.reader import Reader
from tests.console.visits import visiting
from tests.deployed.processes import wait_until
from tests.deployed.scenario import LEAN, Scenario
from tests.report import browser
from tests.report.test_in_a_browser import CONTRAST

pytestmark = pytest.mark.skipif(not browser.CHROMIUM, reason="neither Chromium nor Chrome is installed")

FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with browser.launch(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def tab(chromium):
    yield chromium
    chromium.start_over()


@pytest.mark.parametrize(
    "program", ["tests.console.forked_rehearsal", pytest.param("alphatune", marks=pytest.mark.slow)]
)
def test_a_member_takes_a_rehearsed_market_from_its_preview_to_its_results(tab, tmp_path, program):
    names, run = ("north", "south"), tmp_path / "run"
    scenario = Scenario(
        tmp_path, rounds=2, names=names, model='model = "linear"', more=LEAN, asks={"south": "40"}
    )

    with Loopback() as machine:

        def rehearse():
            party = machine.python(
                tmp_path, program, "rehearse", scenario.file, "--out", run, "--console", "north"
            )
            machine.callback(
                lambda: party.poll() is None and (party.send_signal(signal.SIGTERM), party.wait())
            )
            party.says("The console of north is at")
            return party, re.search(r"http://\S+", party.output)[0]

        rehearsal, url = rehearse()
        (reader := Reader(tab, url)).open()
        reader.sees("The market is waiting for you.", rehearsal)
        reader.sees("Your offer is awaited")

        # The first amount is no amount, and the second has a zero too many.
        reader.click("Decide your offer")
        reader.sees("What offering nothing would bring")
        reader.type("limit", "3,000")
        reader.click("Try these amounts")
        reader.sees('"3,000" is not an amount')
        reader.type("limit", "3000")
        reader.click("Review this offer")
        reader.sees("three thousand")
        assert "Check that it has no digit too many" in reader.text()
        mistaken = tab.evaluate("location.href")

        reader.click("Change it")
        reader.sees("What a limit of 3000.00 and a bid of 0.00 would bring")
        reader.type("limit", "300")
        reader.click("Try these amounts")
        reader.sees("What a limit of 300.00 and a bid of 0.00 would bring")
        assert "You pay 40.00 USD, and get the delivered model." in reader.text("#outcomes")
        reader.reload()
        reader.sees("What a limit of 300.00 and")
        assert reader.value("limit") == "300"
        reader.click("Review this offer")
        reader.sees("three hundred")
        assert "You pay up to 300.00 USD" in reader.text("#worst-case")
        assert all(
            words in reader.text() for words in ("own valuation", "half of your", "If you offer nothing")
        )

        # The node is killed and comes back, while the confirmation stays on the screen.
        rehearsal.send_signal(signal.SIGTERM)
        rehearsal.ends(130)
        reader.sees("The console cannot be reached")
        rehearsal, again = rehearse()
        wait_until(lambda: "cannot be reached" not in reader.text(), rehearsal)
        assert again == url and not (files.home_of(run, "north") / "bid.json").exists()
        reader.click("Confirm this offer", times=2)
        reader.sees("See your results", rehearsal)
        assert "Limit 300.00 USD" in reader.text("#offer")

        tab.add()
        tab.open(mistaken)
        reader.sees("The offer on this page was not made")

        reader.click("See your results")
        reader.sees("north pays 40.00 USD")
        reader.sees("Read the statement", rehearsal)
        assert "You pay south 40.00 USD" in reader.text("#invoices") and "The records verify" in reader.text()
        assert all(name in reader.text("#models") for name in ("Own model", "Free sample", "Final model"))
        documents = {reader.text("#invoices a"): "Invoice", "Read the statement": "Statement for north"}
        for link, words in (documents | {"Read the evaluation": "Model evaluation for north"}).items():
            reader.open("results")
            reader.click(link)
            wait_until(lambda words=words: words in title(tab), rehearsal)

        reader.open()
        reader.sees("Close the console", rehearsal)
        reader.click("Close the console")
        reader.sees("The console is closed")
        rehearsal.ends()

    result = alphatune.load(run)
    assert (str(result.limits["north"]), str(result.payments["north"])) == ("300.00", "40.00")
    secret = url.split("/")[-2]
    assert not any(secret in log.read_text() for log in run.rglob("*.log"))


def title(tab):
    with suppress(AssertionError):  # One page is giving way to the next.
        return tab.evaluate("document.title")
    return ""


def test_what_is_typed_stays_while_the_page_follows_the_market_until_another_tab_decides(tab, undecided):
    with visiting(undecided) as visitor:
        (reader := Reader(tab, visitor.url)).open("offer")
        reader.type("limit", "12")
        pulse = tab.evaluate("main.dataset.pulse")
        (undecided / "another-file").touch()
        wait_until(lambda: tab.evaluate("main.dataset.pulse") != pulse)
        assert reader.value("limit") == "12"
        visitor.confirm("limit=300")
        reader.sees("Your offer is made")


@pytest.mark.parametrize(
    "device", [{"width": 360, "scheme": "dark"}, {"width": 720, "media": "print"}], ids=["phone", "print"]
)
def test_every_page_fits_is_legible_loads_nothing_and_shows_names_as_written(tab, undecided, settled, device):
    pages = {
        undecided: ["", "offer?limit=300&bid=2", "confirm?limit=3000", "terms", "data"],
        settled: ["sent", "results"],
    }
    for out, names in pages.items():
        with visiting(out) as visitor:
            for name in names:
                (reader := Reader(tab, visitor.url)).open(name, **device)
                assert tab.evaluate(FITS) and tab.evaluate(CONTRAST)[1] >= 4.5, name
                assert not tab.complaints and all(url.startswith(visitor.url) for url in tab.requests), name
                assert tab.evaluate("document.querySelectorAll('img, b').length") == 0
                assert "Trials <b>Q1</b>" in reader.text() and BUYER in reader.text()
            assert SELLER in reader.text() or out is undecided
            tab.open("about:blank")
