"""What a rehearsal sets up on this machine for each engine, beside the operator and the nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from alphatune.engines.child_process import last_line
from alphatune.engines.direct import DIRECT
from alphatune.engines.flare import job, trial
from alphatune.engines.flare.carrier import Flare
from alphatune.engines.link.carrier import Carrier
from alphatune.errors import RunError


@dataclass(frozen=True)
class Setup:
    carrier: Carrier
    """The operator's carrier."""
    node_options: Mapping[str, Sequence[str]]
    """What each member adds to `member run`."""
    require_alive: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class RehearsedEngine:
    set_up: Callable[[Path, Sequence[str], Path], AbstractContextManager[Setup]]
    """Takes the operator's temporary directory, the members and the run directory."""
    require_installed: Callable[[], None] = lambda: None


@contextmanager
def _direct(consortium: Path, members: Sequence[str], out: Path) -> Iterator[Setup]:
    yield Setup(DIRECT, dict.fromkeys(members, ()))


@contextmanager
def _flare(consortium: Path, members: Sequence[str], out: Path) -> Iterator[Setup]:
    sites = {name: f"site-{number}" for number, name in enumerate(members, start=1)}
    flare = trial.Deployment(consortium.with_name("flare"), out / "flare")
    flare.provision(list(sites.values()))
    job.write(consortium, list(sites.values()))
    with ExitStack() as stack:
        parties = {name: stack.enter_context(flare.start(name)) for name in (trial.SERVER, *sites.values())}

        def require_alive() -> None:
            for name, process in parties.items():
                if process.poll() is not None:
                    raise RunError(
                        f"NVIDIA FLARE has stopped, and {flare.log(name)} ends: {last_line(flare.log(name))}"
                    )

        options = {
            name: ["--engine=flare", f"--sockets={flare.sockets(site)}"] for name, site in sites.items()
        }
        yield Setup(Flare(flare.sockets(trial.SERVER), flare.kit(trial.ADMIN)), options, require_alive)


ENGINES = {
    "direct": RehearsedEngine(_direct),
    "flare": RehearsedEngine(_flare, trial.require_flare),
}
