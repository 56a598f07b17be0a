"""The carrier that is an ordinary job on an unmodified NVIDIA FLARE deployment.

    node -> node.sock -> SiteRelay -> FLARE -> ServerRelay -> operator.sock -> operator

The job tunnels each node's connection, whose TLS runs from the node to the operator. So FLARE holds no key of
the consortium's, and sees only ciphertext. A job is disposable, since all state is in the parties' processes.

`relay`, `tunnel` and `sockets` run inside FLARE. They import nothing but FLARE and the standard library, so
that a site need not install alphatune's dependencies.
"""
