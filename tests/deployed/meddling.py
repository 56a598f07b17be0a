"""A mock of FLARE between the job's real tunnels. It records every packet, and meddles with some.

python -m tests.deployed.meddling FOLDER SITE...

The operator's sockets are in FOLDER/server, and each site's in FOLDER/SITE.
"""

import sys
import threading
from collections import defaultdict
from functools import partial
from pathlib import Path

from alphatune.engines.flare import sockets
from alphatune.engines.flare.tunnel import Packet, Tunnel

SERVER = "server"
TRICKS = ("alter", "replay", "misdirect", "reflect", "drop", "replay_connection")
_EVERY = 5
"""Each trick is played once in each direction, at the packet of this number on a connection."""


class MeddlingRelay:
    def __init__(self, folder, sites):
        self.folder, self.lock = folder, threading.Lock()
        self.ends = {site: Tunnel(partial(self.carry, site)) for site in sites}
        dial = partial(sockets.connect, folder / SERVER / sockets.OPERATOR)
        self.ends[SERVER] = Tunnel(partial(self.carry, SERVER), dial)
        self.history, self.latest = defaultdict(list), {}
        self.due = {"up": list(TRICKS), "down": list(TRICKS)}

    def accept(self, site):
        listener = sockets.listen(self.folder / site / sockets.NODE)
        while True:
            self.ends[site].open(SERVER, listener.accept()[0])

    def carry(self, sender, receiver, packet):
        site, way = (receiver, "down") if sender == SERVER else (sender, "up")
        with self.lock:
            with (self.folder / f"{packet.connection}.{way}.recorded").open("ab") as recording:
                recording.write(packet.content)
            (history := self.history[packet.connection, way]).append(packet)
            self.latest[site] = packet.connection
            is_due = packet.content and len(history) == _EVERY and self.due[way] and len(self.latest) > 1
            trick = self.due[way].pop(0) if is_due else "deliver"
        if is_due:
            print("played", trick, way, flush=True)
        return getattr(self, trick)(sender, receiver, packet)

    def deliver(self, sender, receiver, packet):
        return self.ends[receiver].receive(sender, packet)

    def alter(self, sender, receiver, packet):
        content = packet.content[:-1] + bytes([packet.content[-1] ^ 1])
        return self.deliver(sender, receiver, packet._replace(content=content))

    def replay(self, sender, receiver, packet):
        return self.deliver(sender, receiver, packet._replace(content=packet.content * 2))

    def misdirect(self, sender, receiver, packet):
        """The packet arrives on another member's connection."""
        other = next(site for site in self.latest if site not in (sender, receiver))
        ends = (SERVER, other) if sender == SERVER else (other, SERVER)
        self.deliver(*ends, packet._replace(connection=self.latest[other]))
        return True

    def reflect(self, sender, receiver, packet):
        return self.deliver(receiver, sender, packet)

    def drop(self, sender, receiver, packet):
        return True

    def replay_connection(self, sender, receiver, packet):
        """All that a node has sent on this connection reaches the operator again, on a new one."""
        site = receiver if sender == SERVER else sender
        for old in list(self.history[packet.connection, "up"]):
            self.deliver(site, SERVER, Packet(f"again {packet.connection}", old.content, old.opens))
        self.deliver(sender, receiver, packet)
        return False


if __name__ == "__main__":
    relay = MeddlingRelay(Path(sys.argv[1]), sys.argv[2:])
    for name in sys.argv[2:]:
        threading.Thread(target=relay.accept, args=(name,), daemon=True).start()
    threading.Event().wait()
