"""The command line, with a rehearsal's nodes started as forks, which spares each the time of its imports."""

import multiprocessing
import os
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from alphatune import cli
from alphatune.consortium import rehearsal


def _run(command, log):
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    cli.main(command)


@contextmanager
def _node(command, home):
    process = multiprocessing.get_context("fork").Process(target=_run, args=(command, home / "node.log"))
    process.start()
    try:
        yield SimpleNamespace(poll=lambda: process.exitcode, wait=process.join, returncode=1)
    finally:
        process.kill()
        process.join()


if __name__ == "__main__":
    rehearsal._node = _node
    cli.main(sys.argv[1:])
