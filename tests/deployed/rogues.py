"""Parties that break the protocol, run inside a test's namespace against that test's own parties."""

import functools
import ssl
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from nvflare.apis.shareable import Shareable
from nvflare.fuel.f3 import message as f3
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey as Header
from nvflare.fuel.f3.endpoint import Endpoint
from nvflare.fuel.utils import fobs

from alphatune.engines.flare import internals, sockets, transport
from alphatune.engines.flare.authentication import CheckedCalls
from alphatune.enrolment import kits
from tests.deployed.props import run, say


def foreign_node(node, genuine):
    """A node that trusts the genuine consortium, with a certificate from another."""
    root = kits.inspect(Path(genuine), "client").root
    transport.connect(replace(kits.inspect(Path(node), "client"), root=root), lambda message: message, say)
    threading.Event().wait()


def web_server(port, certificate):
    """A server with this certificate. It prints each request, and redirects it to itself."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            say("asked for", self.path)
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, Path(certificate).with_suffix(".key"))
    server = HTTPServer(("127.0.0.1", int(port)), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def member(node, other, marker):
    """An enrolled member. It sends FLARE's requests for another member, and then takes that member's name.

    In between it answers one call, which shows that the server has dealt with all that came before.
    """
    kit = kits.inspect(Path(node), "client")
    dial = functools.partial(sockets.dial, kit, sockets.tls_context(kit), say)
    name, answered = kit.party.member, threading.Event()
    pipe = _pester(kits.site(name), kit, dial, internals.SERVER, [kits.site(other), "server"], marker)
    checked = CheckedCalls(lambda call: answered.set() or call, name, kit.root)
    pipe._on_message = lambda peer, call: pipe.send(internals.SERVER, peer, checked(call))
    say("all sent")
    answered.wait()
    claimant = internals.Pipe(kits.site(other), kit.host, lambda peer: None, say)
    claimant.start(dial)
    threading.Event().wait()


def operator(consortium, port, name, marker):
    """The operator's own certificate, sending a member FLARE's requests and calls that are not signed."""
    kit = replace(kits.inspect(Path(consortium), "server"), address=f"localhost:{port}")
    serve = functools.partial(sockets.serve, sockets.bind(kit), sockets.tls_context(kit), lambda _: None)
    refused = threading.Event()
    site = kits.site(name)
    _pester(internals.SERVER, kit, serve, site, [site], marker, lambda *_: refused.set())
    assert refused.wait(60)


def _pester(name, kit, connect, neighbour, destinations, marker, on_message=lambda *_: None):
    """Send each destination FLARE's requests, which name the marker file. Print every frame that arrives."""
    process_frame = internals.Peer.process_frame
    internals.Peer.process_frame = lambda peer, frame: say("frame", frame) or process_frame(peer, frame)
    pipe = internals.Pipe(name, kit.host, lambda peer: None, on_message)
    pipe._communicator.conn_manager.receivers.setdefault(1, pipe)
    pipe.start(connect)
    while not (peer := pipe.peer(neighbour)):
        time.sleep(0.05)
    fobs.register_folder(str(Path(internals.f3.__file__).parents[2] / "apis/utils"), "nvflare.apis.utils")
    request = Shareable({"text": "from a rogue", "content": b""})
    request.add_cookie("rogue-cookie", {"datum_type": "FILE", "value": marker})
    topics = [("aux_communication", "alphatune"), ("admin", "sys.shell"), ("admin", "train.deploy")]
    for destination in destinations:
        for channel, topic in [*topics, ("_net_manager", "stop")]:
            headers = {
                Header.MSG_TYPE: "req",
                Header.REQ_ID: "1",
                Header.REPLY_EXPECTED: True,
                Header.ORIGIN: name,
                Header.DESTINATION: destination,
                Header.CHANNEL: channel,
                Header.TOPIC: topic,
                Header.PAYLOAD_ENCODING: "fobs",
            }
            pipe._communicator.send(Endpoint(neighbour), 1, f3.Message(headers, fobs.dumps(request)))
    pipe.send(neighbour, peer, (f'{{"text": "{marker}", "signature": "00"}}', marker.encode()))
    return pipe


if __name__ == "__main__":
    run(globals())
