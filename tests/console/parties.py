"""Real parties on this machine's own loopback, where a browser or a test can reach their consoles."""

import socket

from tests.deployed.processes import Consortium, Namespace


class Loopback(Namespace):
    def __enter__(self):
        self._count, self._namespaces, self.prefix = 0, [], []
        return self


class LocalConsortium(Consortium):
    def as_operator(self, *args, **options):
        if args[0] == "create":
            with socket.create_server(("127.0.0.1", 0)) as probe:
                args = (*args, "--port", probe.getsockname()[1])
        return super().as_operator(*args, **options)
