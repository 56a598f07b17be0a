"""Finding a model's file in a run directory, and seeing that it is the one that the ledger records."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from alphatune.errors import InputError, VerificationError
from alphatune.records import attendance, files, lookup, member_log
from alphatune.records.files import sha256
from alphatune.records.formats import require_latest
from alphatune.records.model_card import OwnerData, read_card
from alphatune.records.shared_models import read_model, way_to_restore
from alphatune.records.state import LedgerState
from alphatune.records.store import read_state
from alphatune.wording import listing, suggestion

Which = Literal["personal", "solo", "delivered", "fedavg"]

_SHARED = {"delivered": files.MODEL, "fedavg": files.FEDAVG}


def require_settled(out: object, state: LedgerState) -> None:
    if state.voided:
        raise InputError(
            f"the market in {out} is void, so it has no result and delivered no model: {state.voided.reason}"
        )
    if not state.settled:
        require_latest(out, state)
        way_on = (
            "repeat the command that started it" if state.keys else "`alphatune run` into it continues it"
        )
        raise InputError(f"the run in {out} has not settled; {way_on}")


def find_model(source: Path, which: str | None, member: str | None) -> Path:
    """A model file is itself. In a directory, the whole ledger is read only if a search leaves a doubt."""
    if not source.exists():
        raise InputError(f"there is no run directory or model file {source}")
    if source.is_dir():
        return _confirmed(source, which, member) or model_path(source, read_state(source), which, member)
    if which or member:
        raise InputError(
            f"{source} is a file, which holds one model; choose a model or a member only in a run directory"
        )
    return source


def owner_data_in(folder: Path, member: str | None) -> OwnerData | None:
    """How the member writes its data, as one of its own models in a run's or a node's directory says."""
    if member_log.read_pinned(folder):
        home = folder
    elif member is not None:
        home = files.home_of(folder, member)
    else:
        return None
    for path in (home / files.PERSONAL, *_solo_files(home)[-1:]):
        with suppress(InputError, FileNotFoundError):  # A damaged model must not bar the use of another.
            return read_card(path).owner_data
    return None


def _confirmed(folder: Path, which: str | None, member: str | None) -> Path | None:
    """The file that `model_path` would give, if a search of the ledger confirms it."""
    which, pinned = _or_default(which, member), member_log.read_pinned(folder)
    if pinned and member not in (None, pinned.member):
        return None
    member = pinned.member if pinned else member
    if member is not None and not lookup.is_appraised(folder, member):
        return None
    if which == "delivered" and member and not lookup.took_part(folder, member):
        return None
    if which in _SHARED:
        path, recorded = folder / _SHARED[which], lookup.shared_hash(folder, _SHARED[which])
    elif member and which in get_args(Which):
        home = folder if pinned else files.home_of(folder, member)
        if which == "solo":
            found = _solo_files(home)
            return found[-1] if found and files.read_if_intact(found[-1]) else None
        path, recorded = home / files.PERSONAL, lookup.personal_hash(folder, home, member)
    else:
        return None
    return path if path.is_file() and sha256(path.read_bytes()) == recorded else None


def _or_default(which: str | None, member: str | None) -> str:
    return which or ("delivered" if member is None else "personal")


def model_path(folder: Path, state: LedgerState, which: str | None, member: str | None) -> Path:
    """By default it is the member's personal model if one is named, and otherwise the delivered model."""
    which = _or_default(which, member)
    if which == "delivered" or not state.appraised:
        require_settled(folder, state)
    if which not in get_args(Which):
        choices = listing([f'"{name}"' for name in get_args(Which)])
        raise InputError(f'there is no model "{which}"; the choices are {choices}')
    if member is not None and member not in state.terms.members:
        raise InputError(f'there is no member "{member}"; {suggestion(member, state.terms.members)}')
    pinned = member_log.read_pinned(folder)
    if pinned and member not in (None, pinned.member):
        raise InputError(f"{folder} is the directory of {pinned.member}, and holds no model of {member}")
    member = pinned.member if pinned else member
    if member in state.unappraised:
        raise InputError(f"{attendance.sentence(state, str(member))} So it has no model from this market")
    if which in _SHARED:
        return _shared(folder, state, _SHARED[which], member)
    if member is None:
        raise InputError(
            f"each member has its own {which} model; name one with --member or the member argument"
        )
    home = folder if pinned else files.home_of(folder, member)
    if not home.is_dir():
        raise InputError(
            f"the {which} model of {member} never leaves it; use the --out of its node, not {folder}"
        )
    return _personal(home, state, member) if which == "personal" else _solo(home, state, member)


def _shared(folder: Path, state: LedgerState, name: str, member: str | None) -> Path:
    if name == files.MODEL and not any(
        name in state.model_files(each) for each in ([member] if member else state.terms.members)
    ):
        others = '"personal", "solo" or "fedavg"' if state.terms.personal.enabled else '"solo" or "fedavg"'
        who = f"{member} has no" if member else "nobody has a"
        raise InputError(f"{who} licence, so it has no delivered model; choose {others}")
    if not (folder / name).is_file():
        raise InputError(f"there is no file {folder / name}. {way_to_restore(name, state)}")
    read_model(folder, name, state)
    return folder / name


def _personal(home: Path, state: LedgerState, member: str) -> Path:
    if not state.terms.personal.enabled:
        raise InputError(
            'this market made no personal models; choose the model "delivered", "fedavg" or "solo"'
        )
    path, assessment = home / files.PERSONAL, state.assessments.get(member) or state.previews.get(member)
    advice = way_to_restore(files.PERSONAL, state)
    if not path.is_file():
        raise InputError(f"there is no file {path}. {advice}")
    if assessment and assessment.personal and sha256(path.read_bytes()) != assessment.personal.file:
        raise VerificationError(f"{path} is not the personal model whose scores the ledger records. {advice}")
    return path


def _solo_files(home: Path) -> list[Path]:
    return sorted(home.glob("solo-*.safetensors"), key=lambda path: path.stat().st_mtime)


def _solo(home: Path, state: LedgerState, member: str) -> Path:
    found = _solo_files(home)
    if not found or (content := files.read_if_intact(found[-1])) is None:
        advice = way_to_restore(files.PERSONAL, state)
        raise InputError(f"the solo model of {member} in {home} is missing or damaged. {advice}")
    if not content:
        raise InputError(f'{member} has no solo model, as its training diverged; choose the model "fedavg"')
    return found[-1]
