"""Small programs that tests run inside their namespace."""

import argparse
import asyncio
import io
import json
import os
import signal
import ssl
import sys
import threading
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Listener
from pathlib import Path
from unittest import mock

from cryptography.hazmat.primitives import serialization

from alphatune import cli
from alphatune.cli.engines import carriers
from alphatune.consortium.endpoint import NodeEndpoint
from alphatune.engines.direct import DIRECT
from alphatune.engines.flare.carrier import Flare
from alphatune.engines.link import node as node_end
from alphatune.engines.link.connection import pack
from alphatune.engines.link.server import listening
from alphatune.enrolment import kits
from alphatune.errors import AlphatuneError
from alphatune.records.store import Tail

say = lambda *words: print(*words, flush=True)  # noqa: E731


def quick_keys():
    """Skip the test that a key's primes are prime, which takes half of the time of an enrolment."""
    load = partial(serialization.load_pem_private_key, unsafe_skip_rsa_key_validation=True)
    return mock.patch.object(serialization, "load_pem_private_key", load)


def commands(connection):
    while True:
        folder, args, variables = connection.recv()
        os.chdir(folder)
        with (
            redirect_stdout(said := io.StringIO()),
            redirect_stderr(said),
            mock.patch.dict(os.environ, variables),
            quick_keys(),
        ):
            try:
                cli.main(args)
            except SystemExit as stop:
                status = stop.code
        connection.send([status, said.getvalue()])


def dying(kind, *args):
    """A command that is killed a few bytes into writing the step that has a line of this kind."""
    complete = Tail.complete

    def torn(tail, path):
        if f'"kind":"{kind}"' in tail.text:
            with path.open("a") as ledger:
                ledger.write(tail.text[:20])
            os.kill(os.getpid(), signal.SIGKILL)
        return complete(tail, path)

    Tail.complete = torn
    cli.main(list(args))


def as_release(release, *args):
    """A command that states another release when it connects."""
    node_end.RELEASE = release
    cli.main(list(args))


def recording(*args):
    """A node that writes to received.jsonl each model and model file that arrives, and if bids were due."""
    from alphatune.consortium.verifying_member import VerifyingMember
    from alphatune.protocol import codec

    copy, answer = VerifyingMember.copy, VerifyingMember.answer

    def record(member, what):
        with Path("received.jsonl").open("a") as log:
            log.writelines(json.dumps([bool(member.state.market), item]) + "\n" for item in what)

    def copying(member, lines, openings, models):
        record(member, models)
        copy(member, lines, openings, models)

    def answering(member, tasks):
        record(member, (codec.fingerprint(m.parameters) for task in tasks for m in task.request.models_sent))
        return answer(member, tasks)

    VerifyingMember.copy, VerifyingMember.answer = copying, answering
    cli.main(list(args))


def overheard(*args):
    """A node that writes to the file `overheard` all that it receives and sends inside TLS."""
    receive = NodeEndpoint.receive

    def overhearing(endpoint, call):
        answer = receive(endpoint, call)
        with Path("overheard").open("ab") as log:
            log.write(pack(call) + pack(answer))
        return answer

    NodeEndpoint.receive = overhearing
    cli.main(list(args))


def relay(consortium, address, *words):
    """A real server, whose calls come from the test over a socket file."""
    parser = argparse.ArgumentParser()
    parser.add_argument("members", nargs="*")
    parser.add_argument("--engine", action="append")
    for option in ("--sockets", "--admin"):
        parser.add_argument(option, type=Path)
    given = parser.parse_args(words)
    chosen = carriers(given.engine, given.sockets, given.admin)
    _report_opened_markers()
    listener = Listener(address)

    def serve(connection):
        with connection:
            member, text = json.loads(connection.recv_bytes())
            try:
                answer = send(member, (text, connection.recv_bytes())) or ("", b"")
            except AlphatuneError as error:
                answer = f"error: {error}", b""
            connection.send_bytes(answer[0].encode())
            connection.send_bytes(answer[1])

    with listening(kits.inspect(Path(consortium), "server"), given.members or None, chosen, say) as send:
        say("listening")
        while True:
            threading.Thread(target=serve, args=(listener.accept(),), daemon=True).start()


def echo(node, address=None, sockets=None):
    """A real node that prints and repeats what it is sent. `address` replaces the one in its kit.

    With a folder of `sockets` it goes through FLARE.
    """
    _report_opened_markers()
    carrier = Flare(Path(sockets)) if sockets else DIRECT
    kit = kits.inspect(Path(node), "client")
    kit = replace(kit, address=address or kit.address)
    try:
        with node_end.dialling(kit, carrier, lambda call: say("received", call[0]) or call, say) as watch:
            while not threading.Event().wait(0.1):
                watch()
    except AlphatuneError as error:
        say("stopped:", error)


def proxy(port, most="inf", certificate=None):
    """An HTTP proxy that tunnels to this machine only, and prints each request and what it has carried.

    It breaks a tunnel once that has carried `most` bytes in one direction. With a certificate it speaks TLS,
    and asks its clients for theirs.
    """

    async def pump(reader, writer):
        carried = 0
        while carried < float(most) and (data := await reader.read(2**12)):
            writer.write(data)
            carried += len(data)
            await writer.drain()
        writer.close()
        return carried

    async def tunnel(reader, writer):
        method, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode().split(maxsplit=2)
        say(method, target)
        if writer.get_extra_info("peercert"):
            say("was shown a certificate")
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target.split(":")[1])
        except OSError:
            writer.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            return writer.close()
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        ways = await asyncio.gather(
            pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True
        )
        return say("carried", sum(way for way in ways if isinstance(way, int)))

    async def serve():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if certificate else None
        if certificate:
            context.load_cert_chain(certificate, Path(certificate).with_suffix(".key"))
            context.verify_mode = ssl.CERT_OPTIONAL
            context.load_default_certs(ssl.Purpose.CLIENT_AUTH)
        server = await asyncio.start_server(tunnel, "127.0.0.1", port, ssl=context)
        say("listening")
        await server.serve_forever()

    asyncio.run(serve())


def _report_opened_markers():
    sys.addaudithook(lambda event, args: event == "open" and "marker.txt" in str(args[0]) and say("opened"))


def run(programs):
    """Run the program that the command line names, and do not wait for its threads."""
    try:
        programs[sys.argv[1]](*sys.argv[2:])
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    run(globals())
