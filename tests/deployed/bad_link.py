"""Delay and lose the packets on a namespace's loopback, through netfilter's queue, where netem is missing.

python -m tests.deployed.bad_link SECONDS SHARE_LOST
"""

import random
import select
import socket
import struct
import subprocess
import sys
import time
from collections import deque

_NETLINK_NETFILTER, _QUEUE_SUBSYSTEM = 12, 3
_PACKET, _VERDICT, _CONFIG = range(3)
_DROP, _ACCEPT = range(2)


def main(delay, loss):
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)

    def tell(kind, attribute, value):
        body = struct.pack("!BBH", 0, 0, 0) + struct.pack("HH", 4 + len(value), attribute) + value
        link.send(struct.pack("IHHII", 16 + len(body), _QUEUE_SUBSYSTEM << 8 | kind, 1, 0, 0) + body)

    tell(_CONFIG, 1, struct.pack("!BxH", 1, 0))  # Bind queue 0.
    tell(_CONFIG, 2, struct.pack("!IB3x", 0, 1))  # Copy no payload.
    subprocess.run(["iptables", "-A", "INPUT", "-j", "NFQUEUE", "--queue-num", "0"], check=True)
    print("ready", flush=True)
    held, chance = deque(), random.Random(0)
    while True:
        if select.select([link], [], [], max(held[0][0] - time.monotonic(), 0) if held else None)[0]:
            message = link.recv(2**16)
            if struct.unpack_from("H", message, 4) == (_QUEUE_SUBSYSTEM << 8 | _PACKET,):
                held.append((time.monotonic() + delay, message[24:28]))
        while held and held[0][0] <= time.monotonic():
            verdict = _DROP if chance.random() < loss else _ACCEPT
            tell(_VERDICT, 2, struct.pack("!I", verdict) + held.popleft()[1])


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
