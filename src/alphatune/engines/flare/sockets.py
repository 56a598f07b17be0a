"""The connections under FLARE's communicator: WebSockets over mutual TLS, under the consortium's root alone.

FLARE's own driver also trusts the system's authorities, checks no host name, follows redirects, ignores
proxies, knows no revocation and cannot open a key that has a passphrase. The system's authorities vouch only
for an https:// proxy, inside whose tunnel the operator is checked as ever.
"""

import asyncio
import ipaddress
import os
import socket
import ssl
import urllib.request
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import NoReturn

import aiohttp
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from alphatune.enrolment import keys, kits
from alphatune.enrolment.kits import Kit
from alphatune.errors import InputError, RunError

WebSocket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse
Converse = Callable[[WebSocket, str], Awaitable[None]]
"""Carry messages on a connection until it closes. The string is the name in the other end's certificate."""
Objection = Callable[[x509.Certificate], HTTPStatus | None]
"""Why the holder of a certificate from the consortium's root may not be connected, if it may not."""

REVOKED, NOT_IN_MARKET = HTTPStatus.FORBIDDEN, HTTPStatus.CONFLICT

_PATH = "/f3"
_MAX_MESSAGE_BYTES = 32 * 2**20
_PULSE_SECONDS = 2.0
_SILENCE_SECONDS = 20.0
"""Each end sends a pulse, so a link that brings no byte for one and a half times this long is dead."""
_REDIAL_SECONDS = 1.0, 5.0
"""The first pause before a node dials again, and the longest."""


def tls_context(kit: Kit) -> ssl.SSLContext:
    """A context that starts with no trusted authority, unlike the default one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT if kit.party.member else ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=kit.root.public_bytes(Encoding.DER))
    try:
        context.load_cert_chain(kit.certificate_file, kit.key_file, keys.passphrase_of(kit.key_file))
    except ssl.SSLError as error:
        keys.read(kit.key_file)  # This names a wrong passphrase or a damaged key.
        raise InputError(f"{kit.key_file} is not the key of the certificate beside it") from error
    return context


def bind(kit: Kit) -> socket.socket:
    """Take the port, on loopback alone if that is where members look for it, or else on every interface."""
    host = "127.0.0.1" if kit.host.rstrip(".").lower() == "localhost" else ""
    with suppress(ValueError):
        host = kit.host if ipaddress.ip_address(kit.host).is_loopback else ""
    both = not host and socket.has_dualstack_ipv6()
    try:
        family = socket.AF_INET6 if both else socket.AF_INET
        return socket.create_server((host, kit.port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise RunError(
            f"cannot listen on port {kit.port}; is another market running here? {error.strerror}"
        ) from error


async def serve(
    listener: socket.socket, context: ssl.SSLContext, objection: Objection, converse: Converse
) -> None:
    """Accept members for ever. A member that is revoked while it is connected is cut off."""

    async def accept(request: web.Request) -> web.StreamResponse:
        tls = request.get_extra_info("ssl_object")
        certificate = x509.load_der_x509_certificate(tls.getpeercert(binary_form=True))
        if status := objection(certificate):
            return web.Response(status=status)
        ws = web.WebSocketResponse(
            heartbeat=_SILENCE_SECONDS, max_msg_size=_MAX_MESSAGE_BYTES, compress=False
        )
        await ws.prepare(request)
        await _attend(ws, kits.holder(certificate)[0], converse, lambda: not objection(certificate))
        return ws

    application = web.Application()
    application.router.add_get(_PATH, accept)
    await (runner := web.AppRunner(application, access_log=None)).setup()
    await web.SockSite(runner, listener, ssl_context=context).start()
    await asyncio.Event().wait()


async def dial(kit: Kit, context: ssl.SSLContext, say: Callable[[str], None], converse: Converse) -> NoReturn:
    """Keep a connection to the operator, and say why when there is none. Raises if the member is revoked."""
    proxy, (pause, longest) = _proxy(kit), _REDIAL_SECONDS
    route = f" through the proxy {proxy.rpartition('@')[2]}" if proxy else ""
    async with aiohttp.ClientSession(
        connector=_ProxyConnector() if proxy else None,
        timeout=aiohttp.ClientTimeout(total=60),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_require_upgrade],
    ) as session:
        while True:
            try:
                async with session.ws_connect(
                    f"https://{kit.address}{_PATH}",
                    ssl=context,
                    proxy=proxy,
                    heartbeat=_SILENCE_SECONDS,
                    max_msg_size=_MAX_MESSAGE_BYTES,
                ) as ws:
                    say(f"Connected to the operator at {kit.address}{route}.")
                    await _attend(ws, kit.host, converse, lambda: True)
                pause = _REDIAL_SECONDS[0]
            except (aiohttp.ClientError, OSError) as error:
                cause = _cause(error, is_at_proxy=bool(proxy) and not _is_at_operator(error, kit))
                say(f"Cannot reach the operator at {kit.address}{route}: {cause}. Still dialling.")
                pause = min(pause * 1.1, longest)
            await asyncio.sleep(pause)


async def _attend(ws: WebSocket, name: str, converse: Converse, welcome: Callable[[], bool]) -> None:
    """The pulse is what the sender of a long message hears meanwhile, however slow the link is."""

    async def pulse() -> None:
        try:
            while welcome():
                await ws.pong()
                await asyncio.sleep(_PULSE_SECONDS)
        finally:
            talking.cancel()

    talking, pulsing = asyncio.ensure_future(converse(ws, name)), asyncio.create_task(pulse())
    await asyncio.wait([talking])
    pulsing.cancel()


class _ProxyConnector(aiohttp.TCPConnector):
    """Checks an https:// proxy against the system's authorities, and shows it no certificate.

    Otherwise aiohttp uses the operator's context for the proxy too, and it has no public way to tell it
    another. A request that goes through a proxy is the operator's. The one that does not is the proxy's own.
    """

    def _get_ssl_context(self, req: aiohttp.ClientRequest) -> ssl.SSLContext | None:
        if req.is_ssl() and req.proxy is None:
            return ssl.create_default_context()
        return super()._get_ssl_context(req)


class _NotUpgraded(aiohttp.ClientError):
    """The operator's server answered with something other than a WebSocket."""


async def _require_upgrade(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A redirect is refused too, or the operator could send the node to a host in the member's network."""
    response = await handler(request)
    if response.status == HTTPStatus.SWITCHING_PROTOCOLS:
        return response
    response.close()
    if response.status == REVOKED:
        raise RunError(
            "the operator has revoked or replaced this member's certificate. "
            "If you asked for new keys, run `alphatune member join` with the new roster"
        )
    unlisted = response.status == NOT_IN_MARKET
    raise _NotUpgraded(
        "this member is not in the market that is running" if unlisted else f"it answered {response.status}"
    )


def _proxy(kit: Kit) -> str | None:
    proxy = None if urllib.request.proxy_bypass(kit.address) else urllib.request.getproxies().get("https")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def _is_at_operator(error: Exception, kit: Kit) -> bool:
    if not isinstance(error, aiohttp.ClientConnectorError):
        return False
    return (error.host, error.port) == (kit.host.lower(), kit.port)


def _cause(error: Exception, is_at_proxy: bool) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "")
            if is_at_proxy:
                return (
                    f"this system does not trust the proxy's certificate ({reason}); "
                    "set SSL_CERT_FILE to a file that holds the certificate of its authority"
                )
            return f"what answers there does not hold the operator's certificate ({reason})"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status} {error.message}"
        case aiohttp.ClientProxyConnectionError():
            return "the proxy does not answer"
        case aiohttp.ClientConnectorDNSError():
            return "the host name is not known"
        case aiohttp.InvalidURL():
            return "the address or the proxy is not a valid URL"
        case aiohttp.ClientSSLError() if is_at_proxy:
            return "the proxy does not speak TLS, so its address may have to begin with http://"
        case aiohttp.ClientSSLError():
            return "what answers there does not speak TLS 1.3"
        case aiohttp.ClientConnectorError() if error.errno:
            return os.strerror(error.errno).lower()
        case aiohttp.ClientConnectionError():
            return "the connection was closed at once, as it is for a certificate that is not accepted"
        case TimeoutError():
            return "there is no answer"
    return str(error)
