"""The shared models in a run directory, which are read only if they have the hash that the ledger records."""

from pathlib import Path

from alphatune.errors import VerificationError
from alphatune.records import files
from alphatune.records.privacy_advice import free_repeat
from alphatune.records.state import LedgerState
from alphatune.terms.start import Start


def recorded_models(state: LedgerState) -> dict[str, str]:
    """The hash of each model file that the ledger records so far."""
    hashes = {
        files.MODEL: state.settled.model if state.settled else None,
        files.FEDAVG: state.appraised.fedavg if state.appraised else None,
    }
    return {name: digest for name, digest in hashes.items() if digest}


def check_model(name: str, content: bytes, state: LedgerState) -> None:
    if files.sha256(content) != recorded_models(state).get(name):
        raise VerificationError(f"{name} is not the model whose hash the ledger records")


def read_model(folder: Path, name: str, state: LedgerState) -> bytes:
    path = folder / name
    if not path.is_file():
        raise VerificationError(f"{path} is missing. {way_to_restore(name, state)}")
    content = path.read_bytes()
    try:
        check_model(name, content, state)
    except VerificationError as error:
        raise VerificationError(f"{folder}: {error}. {way_to_restore(name, state)}") from error
    return content


def require_models(folder: Path, state: LedgerState) -> None:
    """Report a lost model before a run goes on, and before a finished one is said to be whole."""
    for name in recorded_models(state):
        read_model(folder, name, state)


def keep_start(folder: Path, start: Start) -> None:
    """Copy in the earlier model, so that the run can go on and be audited once the earlier one has gone."""
    path = folder / files.START
    if not (path.is_file() and files.sha256(path.read_bytes()) == start.sha256):
        files.write_atomically(path, start.content())


def check_start(content: bytes, start: Start) -> None:
    if files.sha256(content) != start.sha256:
        raise VerificationError(f"{files.START} is not the model from which the terms start")


def way_to_restore(name: str, state: LedgerState) -> str:
    """The advice for a lost model, which may also be a member's own."""
    if state.keys:
        is_shared = name in (files.MODEL, files.FEDAVG)
        return (
            "Put it back from a backup"
            + ", or from the operator or a member that has received it" * is_shared
        )
    if not state.is_latest:
        return "Put it back from a backup, since this release would train another model"
    command, same = (
        ("run", "market and bids") if state.settled and name != files.FEDAVG else ("appraise", "market")
    )
    advice = (
        f"Put it back from a backup, or make it again by `alphatune {command}` into a new directory, with "
        f"the same {same} on this machine, and copy it here"
    )
    return f"{advice}. {free_repeat(state.terms)}" if state.terms.privacy else advice
