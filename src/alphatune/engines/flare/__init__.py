"""NVIDIA FLARE as a certificate authority and a mutually authenticated pipe between the parties.

Of FLARE's runtime only the lowest layer runs, which frames messages between two named ends. Its server, its
clients, its routing and its object serialiser are never started, so nothing can be relayed, deployed or
administered. Only `internals` imports FLARE.

    transport -> authentication -> internals (FLARE's communicator) -> sockets (WebSocket over mutual TLS)
"""
