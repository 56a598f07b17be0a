"""The command line: it parses arguments and calls the public API.

Exit status is 0, 2 for bad input, and 1 for a failed run or verification.
"""

import io
import sys

import typer

from alphatune.cli import files, markets
from alphatune.errors import AlphatuneError, InputError

app = typer.Typer(
    help="A federated-learning marketplace: bid to tilt a shared model, and pay those whose data helped.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    markets.demo,
    files.init,
    markets.check,
    markets.appraise,
    markets.run,
    markets.sweep,
    files.verify,
    files.predict,
    files.split,
):
    app.command()(command)


def main(args: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(args, prog_name="alphatune")
    except InputError as error:
        _fail(2, *error.problems)
    except AlphatuneError as error:
        _fail(1, str(error))
    except OSError as error:
        _fail(1, f"{error.filename or 'a file'}: {error.strerror}")


def _fail(status: int, *problems: str) -> None:
    for problem in problems:
        printable = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in problem)
        print(f"error: {printable}", file=sys.stderr)
    sys.exit(status)
