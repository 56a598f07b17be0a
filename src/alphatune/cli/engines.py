"""The options that choose how the operator and the nodes reach each other, and the command for a job."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from alphatune.errors import InputError

if TYPE_CHECKING:
    from alphatune.engines.link.carrier import Carrier


class EngineName(StrEnum):
    DIRECT = "direct"
    FLARE = "flare"


Engine = Annotated[EngineName, Option(help="Dial the operator's port, or go through a job on NVIDIA FLARE.")]
Engines = Annotated[
    list[EngineName] | None,
    Option("--engine", help="Listen on the port (the default), for a job on NVIDIA FLARE, or for both."),
]
Sockets = Annotated[
    Path | None, Option(metavar="DIR", help="The folder that is shared with FLARE, if not /run/alphatune.")
]
Admin = Annotated[
    Path | None, Option(metavar="KIT", help="A FLARE admin's kit, with which to submit the job.")
]


def carriers(
    names: list[EngineName] | None, sockets: Path | None, admin: Path | None = None
) -> list["Carrier"]:
    from alphatune.engines.direct import DIRECT
    from alphatune.engines.flare.carrier import Flare
    from alphatune.engines.flare.sockets import FOLDER

    chosen = dict.fromkeys(names or [EngineName.DIRECT])
    if (sockets or admin) and EngineName.FLARE not in chosen:
        raise InputError(f"{'--sockets' if sockets else '--admin'} is for FLARE, so add --engine flare")
    makers: dict[EngineName, Callable[[], Carrier]] = {
        EngineName.DIRECT: lambda: DIRECT,
        EngineName.FLARE: lambda: Flare((sockets or FOLDER).absolute(), admin),
    }
    return [makers[name]() for name in chosen]


def job(
    consortium: Annotated[Path, Argument(metavar="CONSORTIUM", help="The operator's directory of keys.")],
    sites: Annotated[
        list[str],
        Option("--site", metavar="NAME", help="The name of a member's FLARE client. Give one for each."),
    ],
) -> None:
    """Write the NVIDIA FLARE job that carries this consortium's markets."""
    from alphatune.engines.flare import job
    from alphatune.enrolment import kits

    kits.read_party(consortium, "server")
    folder = job.write(consortium, sites)
    print("The job holds no code and no secret, and serves any number of markets. A FLARE admin submits it,")
    print(f"or `alphatune consortium run --engine flare --admin KIT` does. It is this folder:\n{folder}")
