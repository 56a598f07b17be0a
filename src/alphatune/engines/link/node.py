"""A node's end of the link. It dials the operator, answers the operator's calls, and makes none."""

import asyncio
import functools
import ssl
from collections.abc import Callable
from contextlib import AbstractContextManager
from http import HTTPStatus

import aiohttp

from alphatune.engines.link import RELEASE, Message, connection
from alphatune.engines.link.carrier import Carrier, Route, Say
from alphatune.enrolment import kits
from alphatune.enrolment.kits import Kit
from alphatune.errors import RunError

Receive = Callable[[Message], Message]

_REDIAL_SECONDS = 1.0, 5.0
"""The first pause before a node dials again, and the longest."""
_IMPOSTOR = "what answers there does not hold the operator's certificate"


def dialling(
    kit: Kit, carrier: Carrier, receive: Receive, say: Say
) -> AbstractContextManager[Callable[[], None]]:
    """Answer the operator's calls until the block ends. This gives a check that raises on revocation.

    `say` is told whenever the state of the connection changes.
    """
    context, tell = connection.tls_context(kit), functools.lru_cache(maxsize=1)(say)
    return connection.in_background(_dial(kit, carrier.route(kit), context, receive, tell), kit)


async def _dial(kit: Kit, route: Route, context: ssl.SSLContext, receive: Receive, say: Say) -> None:
    pause, longest = _REDIAL_SECONDS
    async with aiohttp.ClientSession(
        connector=route.connector(),
        timeout=aiohttp.ClientTimeout(total=60),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_require_upgrade],
    ) as session:
        while True:
            try:
                async with session.ws_connect(
                    f"https://{kit.address}{connection.PATH}",
                    headers={connection.RELEASE_HEADER: RELEASE},
                    ssl=context,
                    proxy=route.proxy,
                    timeout=aiohttp.ClientWSTimeout(ws_close=connection.CLOSING_SECONDS),
                    heartbeat=connection.SILENCE_SECONDS,
                    max_msg_size=connection.MAX_MESSAGE_BYTES,
                ) as ws:
                    _require_operator(ws.get_extra_info("ssl_object"))
                    say(f"Connected to the operator {route.description}.")
                    await _attend(ws, receive)
                pause = _REDIAL_SECONDS[0]
            except (aiohttp.ClientError, OSError) as error:
                cause = route.cause(error) or _cause(error)
                say(f"Cannot reach the operator {route.description}: {cause}. Still dialling.")
                pause = min(pause * 1.1, longest)
            await asyncio.sleep(pause)


async def _attend(ws: aiohttp.ClientWebSocketResponse, receive: Receive) -> None:
    """Reading goes on while an answer is written, so that a link that dies meanwhile is noticed."""
    calls = asyncio.Queue[bytes](1)

    async def read() -> None:
        while (frame := await ws.receive()).type == aiohttp.WSMsgType.BINARY and not calls.full():
            calls.put_nowait(frame.data)

    async def answer() -> None:
        while True:
            message = connection.unpack(await calls.get())
            await ws.send_bytes(connection.pack(await asyncio.to_thread(receive, message)))

    await connection.until_one_ends(read(), answer(), connection.pulse(ws))


class _Refused(aiohttp.ClientError):
    """One end will not go on with a connection that TLS has accepted."""


def _require_operator(tls: ssl.SSLObject | None) -> None:
    """Members' certificates come from the same root, so the role matters as much as the name."""
    if tls is None:
        raise aiohttp.ServerDisconnectedError
    if kits.holder(connection.peer_certificate(tls))[1] != "server":
        raise _Refused(f"{_IMPOSTOR} (it is a member's)")


async def _require_upgrade(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A redirect is refused too, or the operator could send the node to a host in the member's network."""
    response = await handler(request)
    if response.status == HTTPStatus.SWITCHING_PROTOCOLS:
        return response
    response.close()
    match response.status:
        case connection.REVOKED:
            raise RunError(
                "the operator has revoked or replaced this member's certificate. "
                "If you asked for new keys, run `alphatune member join` with the new roster"
            )
        case connection.NOT_IN_MARKET:
            raise _Refused("this member is not in the market that is running")
        case connection.OTHER_RELEASE | HTTPStatus.NOT_FOUND:
            release = connection.stated_release(response.headers.get(connection.RELEASE_HEADER))
            raise _Refused(f"it runs alphatune {release} and this node runs {RELEASE}")
    raise _Refused(f"it answered {response.status}")


def _cause(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"{_IMPOSTOR} ({getattr(error.certificate_error, 'verify_message', '')})"
        case aiohttp.ClientSSLError():
            return "what answers there does not speak TLS 1.3"
        case TimeoutError():
            return "there is no answer"
        case aiohttp.ClientConnectionError():
            return "the connection was closed at once, as it is for a certificate that is not accepted"
    return str(error)
