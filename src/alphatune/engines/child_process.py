"""Programs that this process starts, and that must not outlive it."""

import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from alphatune import interrupts

_DIE_WITH_PARENT = """
import ctypes, os, signal, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG := 1, int(signal.SIGKILL))
os.execvp(sys.argv[1], sys.argv[1:])
"""
"""This runs before the command, since `preexec_fn` can deadlock in a process that has threads."""


@contextmanager
def child_process(
    command: Sequence[str], log: Path, variables: Mapping[str, str] | None = None, folder: Path | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a command until the block ends, and then kill it with all that it has started.

    It has a session of its own, since FLARE kills its whole process group when it stops.
    """
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _DIE_WITH_PARENT, *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=variables,
            cwd=folder,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        _kill_tree(process)


@interrupts.held
def _kill_tree(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        process.send_signal(signal.SIGSTOP)  # It must start nothing more while its children are listed.
        with suppress(psutil.NoSuchProcess):
            for descendant in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    descendant.kill()
        process.kill()
    process.wait()


def last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
