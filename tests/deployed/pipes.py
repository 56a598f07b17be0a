"""FLARE's communicators joined by queues in one process. It prints what they do, for `test_internals`."""

import asyncio
import json
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

from aiohttp import WSMsgType
from nvflare.fuel.f3.cellnet.core_cell import CoreCell

from alphatune.engines.flare import internals
from alphatune.engines.flare.internals import SERVER, Pipe
from tests.deployed.processes import wait_until
from tests.deployed.props import run


class End:
    """One end of a WebSocket."""

    def __init__(self):
        self.inbox, self.loop, self.far = asyncio.Queue(), None, None

    async def receive(self):
        return SimpleNamespace(type=WSMsgType.BINARY, data=await self.inbox.get())

    async def send_bytes(self, frame):
        wait_until(lambda: self.far.loop)
        self.far.loop.call_soon_threadsafe(self.far.inbox.put_nowait, bytes(frame))

    def runner(self, holder):
        async def connect(converse):
            self.loop = asyncio.get_running_loop()
            await asyncio.wait([asyncio.ensure_future(converse(self, holder))])
            await asyncio.Event().wait()

        return connect


def join(server, node, server_holder="host", node_holder="member-a"):
    near, far = End(), End()
    near.far, far.far = far, near
    server.start(far.runner(node_holder))
    node.start(near.runner(server_holder))


def main():
    sockets, received, threads, log = [], [], set(), Path("log.txt")
    sys.addaudithook(lambda event, args: event in ("socket.bind", "socket.connect") and sockets.append(event))
    internals.log_to(log)
    internals.RELEASE = "7.7"

    def on_message(peer, message):
        threads.add(threading.current_thread())
        received.append([message[0], len(message[1])])

    def pipe(name):
        return Pipe(name, "host", lambda peer: None, on_message)

    join(server := pipe(SERVER), node := pipe("member-a"))
    wait_until(lambda: server.peer("member-a") and node.peer(SERVER))
    first, operator = server.peer("member-a"), node.peer(SERVER)
    for number in range(200):
        server.send("member-a", first, (f"é{number}", bytes(number)))
    join(deceived_server := pipe(SERVER), pipe("member-b"))
    join(pipe(SERVER), deceived_node := pipe("member-a"), server_holder="member-b")
    wait_until(lambda: len(received) == 200 and log.read_text().count("but claimed endpoint") == 2)
    join(server, pipe("member-a"))
    wait_until(lambda: server.peer("member-a") not in (None, first))
    return {
        "received": received,
        "threads": len(threads),
        "flare's threads": sum(thread.name.startswith("frame_mgr") for thread in threading.enumerate()),
        "peers": {SERVER: [first.holder, first.release], "member-a": [operator.holder, operator.release]},
        "impostors": {"member-b": deceived_server.peer("member-b"), SERVER: deceived_node.peer(SERVER)},
        "the first is closed": first.closed,
        "applications": list(node._communicator.conn_manager.receivers),
        "cells": list(CoreCell.ALL_CELLS),
        "sockets": sockets,
        "log": log.read_text(),
    }


if __name__ == "__main__":
    run({"observe": lambda: print(json.dumps(main()))})
