import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import alphatune
from alphatune import cli, interrupts
from alphatune.engines.worker import Worker
from tests.engines.workers import forking
from tests.markets import market_file, outcome


@pytest.fixture(autouse=True)
def terminal():
    """A shell ignores Ctrl-C for a job in the background, which these tests may be."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    sys.setprofile(None)
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    path = market_file(tmp_path_factory.mktemp("interrupts"), members="ab")
    path.write_text(path.read_text().replace("rounds = 4", "rounds = 2"))
    alphatune.run(alphatune.Market.from_toml(path), path.parent / "run", workers=1)
    return path, path.parent / "run"


def press_ctrl_c_in(*calls):
    """Send the signal once, when the last of these functions is entered from within all the others."""

    def look(frame, event, _):
        if event == "call" and frame.f_code.co_name == calls[-1]:
            callers = set()
            while frame:
                callers, frame = {*callers, frame.f_code.co_name}, frame.f_back
            if callers >= set(calls):
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

    sys.setprofile(look)


MOMENTS = {
    "a task is written for a worker": ("_write", "_set_aside"),
    "a member writes its reply": ("release", "_set_aside"),
    "a checkpoint is written": ("append", "_set_aside"),
}


@pytest.mark.parametrize("calls", MOMENTS.values(), ids=MOMENTS)
def test_ctrl_c_within_a_serialiser_stops_the_run_and_it_resumes(calls, unbroken, tmp_path):
    market = alphatune.Market.from_toml(unbroken[0])
    with pytest.raises(KeyboardInterrupt), forking():
        press_ctrl_c_in(*calls)
        alphatune.run(market, tmp_path, workers=2)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    alphatune.run(market, tmp_path, workers=1)
    assert outcome(tmp_path) == outcome(unbroken[1])


def test_ctrl_c_is_no_failed_verification(unbroken):
    with pytest.raises(KeyboardInterrupt):
        press_ctrl_c_in("model_dump_json", "<lambda>")
        alphatune.verify(unbroken[1])


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_ctrl_c_within_the_hooks_of_a_fork_is_not_lost():
    presses = [signal.SIGINT]  # A hook cannot be removed, so it acts once.
    os.register_at_fork(after_in_parent=lambda: presses and signal.raise_signal(presses.pop()))
    with pytest.raises(KeyboardInterrupt), interrupts.watched():
        Worker.forked({}).stop()


def test_ctrl_c_before_a_command_has_begun_ends_it_quietly(capsys):
    with pytest.raises(BaseException) as ending:
        press_ctrl_c_in("get_command")
        cli.main(["--help"])
    assert ending.type is SystemExit and ending.value.code == 130 and not capsys.readouterr().err


def test_ctrl_c_waits_for_the_outermost_hold_and_leaves_cleaning_up_alone():
    reached = []
    with pytest.raises(KeyboardInterrupt), interrupts.watched():
        try:
            with interrupts.held:
                with interrupts.held:
                    signal.raise_signal(signal.SIGINT)
                reached.append("outer")
            reached.append("too far")
        finally:
            with interrupts.held:
                pass
            reached.append("cleaned")
    with interrupts.watched(), interrupts.held:
        reached.append("next")
    assert reached == ["outer", "cleaned", "next"]


def test_ctrl_c_that_a_library_drops_still_stops_the_round(unbroken, tmp_path):
    reached = []

    def drop(*progress):
        reached.append(progress[:2])
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        alphatune.run(alphatune.Market.from_toml(unbroken[0]), tmp_path, progress=drop, workers=1)
    assert reached == [("appraise", 0)]


def test_ctrl_c_that_a_library_disguises_is_no_error():
    with pytest.raises(KeyboardInterrupt), interrupts.watched():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ValueError("not a model file") from None


def test_a_programs_own_handler_is_left_in_place():
    heard = []
    signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    with interrupts.watched(), interrupts.held:
        signal.raise_signal(signal.SIGINT)
    assert heard == [signal.SIGINT]


STOPPED = """
import os, shutil, signal, sys
from alphatune import interrupts
number, remove = signal.Signals[sys.argv[1]], shutil.rmtree
shutil.rmtree = lambda *args, **keys: (os.kill(os.getpid(), number), remove(*args, **keys))
signal.signal(number, signal.SIG_IGN if "ignored" in sys.argv else signal.SIG_DFL)
with interrupts.temporary_folder(parent=sys.argv[2]) as folder:
    (folder / "secret").touch()
    if "early" in sys.argv:
        os.kill(os.getpid(), number)
    print("finished", flush=True)
"""


def stopped(name, folder, *options):
    """Run a program that gets this signal while it removes a secret, and with `early` before that too."""
    words = [sys.executable, "-c", STOPPED, name, folder, *options]
    ended = subprocess.run(words, capture_output=True, text=True)
    assert not ended.stderr and not list(folder.iterdir())
    return ended.returncode, ended.stdout.strip()


@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_ends_a_program_only_once_its_temporary_secrets_are_gone(name, tmp_path):
    assert stopped(name, tmp_path, "early") == (-signal.Signals[name], "")
    assert stopped(name, tmp_path) == (-signal.Signals[name], "finished")


def test_a_program_that_ignores_sighup_as_under_nohup_goes_on(tmp_path):
    assert stopped("SIGHUP", tmp_path, "early", "ignored") == (0, "finished")


@pytest.mark.parametrize("before", [signal.SIG_DFL, signal.SIG_IGN], ids=["default", "nohup"])
def test_sighup_ends_a_command_as_ctrl_c_does_unless_it_is_ignored(before, monkeypatch):
    def hang_up(*args, **keys):
        assert signal.getsignal(signal.SIGHUP) is not signal.SIG_DFL
        signal.raise_signal(signal.SIGHUP)
        sys.exit(0)

    monkeypatch.setattr(cli, "_program_for", lambda words: hang_up)
    own = signal.signal(signal.SIGHUP, before)
    with pytest.raises(SystemExit) as ending:
        cli.main([])
    assert signal.signal(signal.SIGHUP, own) is before
    assert ending.value.code == (0 if before is signal.SIG_IGN else 130)


def test_another_thread_can_still_verify(unbroken):
    with ThreadPoolExecutor(1) as other:
        assert not other.submit(alphatune.verify, unbroken[1]).result().unchecked
