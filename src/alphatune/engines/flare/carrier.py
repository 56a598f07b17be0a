"""The parties' own side of the job, which is a socket in a folder. It does not import FLARE."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp.client_proto import ResponseHandler

from alphatune.engines.flare import job, keeper, sockets
from alphatune.engines.link.carrier import Entrance, Route, Say
from alphatune.enrolment.kits import Kit
from alphatune.errors import InputError, RunError


@dataclass(frozen=True)
class Flare:
    folder: Path = sockets.FOLDER
    """The folder of sockets that this party shares with its FLARE client or server."""
    admin: Path | None = None
    """A FLARE admin's kit, with which the operator submits the job."""

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            raise InputError(
                f"{self.folder} is not a folder. Make it and share it with FLARE, as docs/flare.md shows, "
                "or name another with --sockets"
            )
        if self.admin:
            keeper.admin_name(self.admin)

    @contextmanager
    def listening(self, kit: Kit, say: Say) -> Iterator[Entrance]:
        sites = job.sites_of(folder := kit.folder.parent / job.NAME)
        remedy: keeper.Remedy = (
            keeper.Submission(folder, self.admin, kit.folder / "flare-admin.txt", say)
            if self.admin
            else keeper.Advice(folder, say)
        )
        with self._listen(sockets.OPERATOR) as listener, self._listen(sockets.REPORTS) as reports:
            say(f"Listening for FLARE's server in {self.folder}.")
            with keeper.keeping(reports, sites, remedy, say) as obstacle:
                yield Entrance(listener, obstacle)

    def route(self, kit: Kit) -> Route:
        path = self.folder / sockets.NODE
        return Route(f"through FLARE at {path}", partial(_Connector, path), _cause)

    def _listen(self, name: str) -> socket.socket:
        if sockets.is_answered(path := self.folder / name):
            raise RunError(f"cannot listen at {path}, since another market is running there")
        try:
            return sockets.listen(path)
        except OSError as error:
            raise RunError(f"cannot listen at {path}: {error.strerror}") from error


class _NoRelay(aiohttp.ClientError):
    """The site's socket cannot be dialled."""


class _Connector(aiohttp.BaseConnector):
    """Speaks TLS over a Unix socket, which aiohttp's own connector for those does not."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: object, timeout: object
    ) -> ResponseHandler:
        assert isinstance(req.ssl, ssl.SSLContext)
        try:
            relay, loop = sockets.connect(self._path), asyncio.get_running_loop()
        except (FileNotFoundError, ConnectionRefusedError) as error:
            raise _NoRelay("the job is not running at this site") from error
        except PermissionError as error:
            raise _NoRelay("this user may not use the socket, and must be in its group") from error
        try:
            _, protocol = await loop.create_unix_connection(
                partial(ResponseHandler, loop), sock=relay, ssl=req.ssl, server_hostname=req.host.rstrip(".")
            )
        except ssl.SSLCertVerificationError as error:
            raise aiohttp.ClientConnectorCertificateError(req.connection_key, error) from error
        return protocol


def _cause(error: Exception) -> str | None:
    match error:
        case aiohttp.ClientConnectorCertificateError() | TimeoutError():
            return None
        case aiohttp.ClientConnectionError() | OSError():
            return (
                "the connection was closed at once, as it is while the operator or FLARE's server is not "
                "running, and for a certificate that is not accepted"
            )
    return None
