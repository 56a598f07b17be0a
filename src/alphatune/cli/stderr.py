"""Messages on standard error. They may quote a file or another party, so they carry no control code."""

import sys


def say(*lines: str) -> None:
    """Unwrapped, since they hold paths and commands to copy."""
    for line in lines:
        print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), file=sys.stderr)
