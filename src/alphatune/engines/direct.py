"""The default carrier: nodes dial the operator's port, through their proxy if they have one.

The system's authorities vouch only for an https:// proxy, in whose tunnel the operator is checked as ever.
"""

import ipaddress
import os
import socket
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import aiohttp

from alphatune.engines.link.carrier import Entrance, Route, Say
from alphatune.enrolment.kits import Kit
from alphatune.errors import RunError


class Direct:
    @contextmanager
    def listening(self, kit: Kit, say: Say) -> Iterator[Entrance]:
        """Take the port, on loopback alone if that is where members look for it, or else everywhere."""
        host = "127.0.0.1" if kit.host.rstrip(".").lower() == "localhost" else ""
        with suppress(ValueError):
            host = kit.host if ipaddress.ip_address(kit.host).is_loopback else ""
        both = not host and socket.has_dualstack_ipv6()
        try:
            family = socket.AF_INET6 if both else socket.AF_INET
            listener = socket.create_server((host, kit.port), family=family, dualstack_ipv6=both)
        except OSError as error:
            raise RunError(
                f"cannot listen on port {kit.port}; is another market running here? {error.strerror}"
            ) from error
        with listener:
            say(f"Listening at {kit.address}.")
            yield Entrance(listener)

    def route(self, kit: Kit) -> Route:
        proxy = None if urllib.request.proxy_bypass(kit.address) else urllib.request.getproxies().get("https")
        if not proxy:
            return Route(f"at {kit.address}", aiohttp.TCPConnector, _cause)
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        description = f"at {kit.address} through the proxy {proxy.rpartition('@')[2]}"
        return Route(description, _ProxyConnector, partial(_cause_behind_proxy, kit), proxy)


DIRECT = Direct()


class _ProxyConnector(aiohttp.TCPConnector):
    """Checks an https:// proxy against the system's authorities, and shows it no certificate.

    Otherwise aiohttp uses the operator's context for the proxy too, and it has no public way to tell it
    another. A request that goes through a proxy is the operator's. The one that does not is the proxy's own.
    """

    def _get_ssl_context(self, req: aiohttp.ClientRequest) -> ssl.SSLContext | None:
        if req.is_ssl() and req.proxy is None:
            return ssl.create_default_context()
        return super()._get_ssl_context(req)


def _cause_behind_proxy(kit: Kit, error: Exception) -> str | None:
    match error:
        case aiohttp.ClientConnectorError() if (error.host, error.port) == (kit.host.lower(), kit.port):
            pass  # The tunnel was made, so the fault lies beyond the proxy.
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "")
            return (
                f"this system does not trust the proxy's certificate ({reason}); "
                "set SSL_CERT_FILE to a file that holds the certificate of its authority"
            )
        case aiohttp.ClientSSLError():
            return "the proxy does not speak TLS, so its address may have to begin with http://"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status} {error.message}"
        case aiohttp.ClientProxyConnectionError():
            return "the proxy does not answer"
    return _cause(error)


def _cause(error: Exception) -> str | None:
    match error:
        case aiohttp.ClientSSLError():
            return None
        case aiohttp.ClientConnectorDNSError():
            return "the host name is not known"
        case aiohttp.InvalidURL():
            return "the address or the proxy is not a valid URL"
        case aiohttp.ClientConnectorError() if error.errno:
            return os.strerror(error.errno).lower()
    return None
