"""The command line: it parses arguments and calls the public API.

Exit status is 0, 2 for bad input, 1 for a failed run or verification, and 130 when a signal stops it.
"""

import atexit
import gc
import io
import sys
from collections.abc import Callable

import typer

from alphatune import interrupts
from alphatune.cli import (
    audits,
    consoles,
    consortia,
    documents,
    engines,
    files,
    markets,
    members,
    models,
    offers,
)
from alphatune.cli.options import say
from alphatune.errors import OUT_OF_MEMORY, AlphatuneError, InputError


def _group(purpose: str, **commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name, command in commands.items():
        group.command(name)(command)
    return group


app = _group(
    "A federated-learning marketplace: train one model together, and pay those whose data helped.",
    demo=markets.demo,
    init=files.init,
    check=markets.check,
    terms=documents.terms,
    appraise=markets.appraise,
    run=markets.run,
    sweep=markets.sweep,
    rehearse=consortia.rehearse,
    verify=files.verify,
    invoices=documents.invoices,
    audit=audits.audit,
    finding=audits.finding,
    predict=models.predict,
    evaluate=models.evaluate,
    export=models.export,
    split=files.split,
)
app.add_typer(
    _group(
        "Operate a market whose members are on their own machines.",
        create=consortia.create,
        approve=consortia.approve,
        job=engines.job,
        run=consortia.operate,
        status=consortia.status,
        void=consortia.void,
        revoke=consortia.revoke,
        renew=consortia.renew,
        passphrase=consortia.passphrase,
    ),
    name="consortium",
)
app.add_typer(
    _group(
        "Take part in a consortium's market from this machine.",
        request=members.request,
        join=members.join,
        check=members.check,
        run=members.take_part,
        console=consoles.console,
        status=consoles.status,
        bid=offers.bid,
        withdraw=offers.withdraw,
        privacy=members.privacy,
        renew=members.renew,
        passphrase=members.passphrase,
    ),
    name="member",
)


def main(args: list[str] | None = None) -> None:
    if args is None:
        # Each full collection walks all of torch and pandas, several times on loading and again on leaving.
        gc.set_threshold(*gc.get_threshold()[:2], 200)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with interrupts.as_command():
            _program_for(sys.argv[1:] if args is None else args)(args, prog_name="alphatune")
    except KeyboardInterrupt:
        sys.exit(130)
    except InputError as error:
        _fail(2, *error.problems)
    except AlphatuneError as error:
        _fail(1, str(error))
    except MemoryError:
        _fail(1, OUT_OF_MEMORY)
    except OSError as error:
        _fail(1, f"{error.filename or 'a file'}: {error.strerror}")


def _program_for(words: list[str]) -> typer.Typer:
    """The program with only the command that is named, since to build all takes a fifth of a second."""
    for command in app.registered_commands:
        if command.name and command.callback and words[:1] == [command.name]:
            program = _group("", **{command.name: command.callback})
            program.callback()(lambda: None)  # Typer would take a lone command for the program itself.
            return program
    return app


def _fail(status: int, *problems: str) -> None:
    for problem in problems:
        say(*f"error: {problem}".split("\n"))
    sys.exit(status)
