"""NVIDIA FLARE as a certificate authority and a mutually authenticated pipe between the parties.

FLARE runs no job here. Its server and clients live in our own processes and pass our messages between
them, so a member accepts no deployment of any kind, and a party that restarts just carries on.
Only `enrolment` and `transport` import FLARE.
"""

from collections.abc import Callable

Message = tuple[str, bytes]
"""What the pipe carries either way: a short JSON text, and with it some bytes or none."""

Send = Callable[[str, Message], Message | None]
"""Send a message to a member by name, and return its answer, or None if it cannot be reached just now."""
