"""Parties that break the protocol, run inside a test's namespace against that test's own parties."""

import asyncio
import ssl
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import aiohttp

from alphatune.engines.direct import DIRECT
from alphatune.engines.link import RELEASE, connection
from alphatune.engines.link.node import dialling
from alphatune.engines.link.server import listening
from alphatune.enrolment import kits
from tests.deployed.props import run, say


def foreign_node(node, genuine):
    """A node that trusts the genuine consortium, with a certificate from another."""
    root = kits.inspect(Path(genuine), "client").root
    with dialling(replace(kits.inspect(Path(node), "client"), root=root), DIRECT, lambda call: call, say):
        threading.Event().wait()


def web_server(port, certificate, status="307"):
    """A server with this certificate. It prints each request, and redirects it to itself."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            say("asked for", self.path)
            self.send_response(int(status))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, Path(certificate).with_suffix(".key"))
    server = HTTPServer(("127.0.0.1", int(port)), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def member(node, other, marker):
    """An enrolled member that goes by another's name, and makes calls of its own that name the marker file.

    It prints and repeats what it is sent.
    """
    kit, site = kits.inspect(Path(node), "client"), kits.site(other)
    headers = {connection.RELEASE_HEADER: RELEASE, "From": site}

    async def pester():
        async with (
            aiohttp.ClientSession(headers=headers) as session,
            session.ws_connect(f"https://{kit.address}/{site}", ssl=connection.tls_context(kit)) as ws,
        ):
            for frame in (
                connection.pack((f'{{"to": "{site}", "file": "{marker}"}}', b"")),
                b"",
                b"\xff" * 9,
            ):
                await ws.send_bytes(frame)
            say("all sent")
            async for frame in ws:
                say("frame", frame.data)
                await ws.send_bytes(frame.data)

    asyncio.run(pester())


def old_node(node):
    """A node that dials as release 0.2 did. It prints the status of the answer."""
    kit = kits.inspect(Path(node), "client")

    async def dial():
        async with (
            aiohttp.ClientSession() as session,
            session.get(f"https://{kit.address}/f3", ssl=connection.tls_context(kit)) as response,
        ):
            say("answered", response.status)

    asyncio.run(dial())


def operator(consortium, port, name, folder=None):
    """The operator at another port, until the member has answered once. `folder` has another kit for it."""
    kit = replace(kits.inspect(Path(consortium), "server"), address=f"localhost:{port}")
    kit = replace(kit, folder=kit.folder.with_name(folder)) if folder else kit
    with listening(kit, None, [DIRECT], say) as send:
        while not send(name, ("hello", b"")):
            time.sleep(0.05)


if __name__ == "__main__":
    run(globals())
