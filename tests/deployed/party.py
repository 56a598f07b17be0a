"""Starting a party as a fork of one server process, which has paid for the imports once."""

import ctypes
import gc
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "alphatune.cli",
        "alphatune.consortium.membership",
        "alphatune.consortium.rehearsal",
        "alphatune.consortium.verifying_member",
        "pytest",
        "sklearn.ensemble",
    ]
)


def enter(namespaces, variables):
    """Move this process into the namespaces that these files name, and replace its environment."""
    gc.freeze()
    libc = ctypes.CDLL(None, use_errno=True)
    for descriptor in [os.open(path, os.O_RDONLY) for path in namespaces]:
        if libc.setns(descriptor, 0):
            raise OSError(ctypes.get_errno(), "cannot enter the namespace")
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may have been started with nohup.


def run_module(namespaces, variables, folder, log, module, args):
    """Do what `python -m module args` would do in the folder."""
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    enter(namespaces, variables)
    os.chdir(folder)
    sys.argv = [module, *args]
    runpy.run_module(module, run_name="__main__")


def shell(namespaces, variables, connection):
    """Run each command that arrives, and answer with its status and all that it printed."""
    enter(namespaces, variables)
    from tests.deployed.props import commands

    commands(connection)
