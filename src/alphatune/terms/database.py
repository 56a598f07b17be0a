"""A database as a member's source. Its passwords are set apart at once, so that nothing can show them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

from alphatune.errors import InputError

SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3")
PASSWORD = ""
"""The key in `Database.secrets` of the password before the host. No option of a URL has an empty name."""

_URL = re.compile(r"\s*[A-Za-z][\w+.:-]+://")
_SQLITE = re.compile(r"sqlite(?:\+\w+)?:///(?:file:)?([^?]+)", re.IGNORECASE)
_SECRET_OPTION = re.compile(
    r"(?<=[?&;])(\w*(?:password|passwd|passphrase|pwd|secret|token|_key|odbc_connect)\w*)=([^&]*)&?",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Database:
    """The rows that a query gives, or without one the rows of the table that has the label."""

    url: str | None
    """The URL without its secrets, or None for a SQLite file that was given by its path."""
    query: str | None = None
    file: Path | None = None
    """The file, if the database is SQLite."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Each secret as the URL had it, by the name of its option. `${NAME}` stands for a variable."""

    @staticmethod
    def at(url: str, query: str | None = None, folder: Path = Path()) -> "Database":
        url = url.strip()
        if sqlite := _SQLITE.match(url):
            return Database(url.partition("?")[0], query, folder / sqlite[1])
        secrets = {name: unquote_plus(value) for name, value in _SECRET_OPTION.findall(url)}
        url = _SECRET_OPTION.sub("", url).rstrip("?&;")
        # The password ends at the last @, since people do not escape the ones inside it.
        if parts := re.fullmatch(r"(.*?://[^:/]*):(.*)(@.*)", url, re.DOTALL):
            url, secrets[PASSWORD] = parts[1] + parts[3], unquote(parts[2])
        return Database(url, query, None, secrets)

    def __str__(self) -> str:
        return str(self.file or (self.url or "").partition("?")[0])

    @property
    def name(self) -> str:
        """The database's own name, after which a member can be named."""
        return self.file.stem if self.file else str(self).rpartition("/")[2].rpartition("@")[2]

    def revealed(self, origin: str) -> dict[str, str]:
        """The secrets, with each variable looked up in the environment."""
        found = dict(self.secrets)
        for option, secret in self.secrets.items():
            if variable := _VARIABLE.fullmatch(secret):
                if variable[1] not in os.environ:
                    raise InputError(f"{origin}: set the environment variable {variable[1]} to its password.")
                found[option] = os.environ[variable[1]]
        return found

    def variables(self, member: str) -> dict[str, str]:
        """The variable that a market file names in place of each secret that was written out."""
        return {
            option: re.sub(r"^(?=\d)|\W", "_", f"{member}_{option or 'password'}", flags=re.ASCII).upper()
            for option, secret in self.secrets.items()
            if secret and not _VARIABLE.fullmatch(secret)
        }

    def url_to_write(self, member: str) -> str:
        """The URL for a market file, in which every secret is the name of an environment variable."""
        secrets = {**self.secrets, **{key: f"${{{name}}}" for key, name in self.variables(member).items()}}
        url = self.url or ""
        if PASSWORD in secrets:
            user, _, host = url.rpartition("@")
            url = f"{user}:{secrets.pop(PASSWORD)}@{host}"
        for option, secret in secrets.items():
            url += f"{'&' if '?' in url else '?'}{option}={secret}"
        return url


Source = Path | Database


def is_url(source: object) -> bool:
    return isinstance(source, str) and _URL.match(source) is not None


def as_source(source: Any, query: str | None = None, folder: Path = Path()) -> Any:
    """A URL, or a file with a query, as a `Database`, and any other path as a `Path` from `folder`."""
    if is_url(source):
        return Database.at(source, query, folder)
    if isinstance(source, str | os.PathLike):
        path = folder / os.path.expanduser(source)  # noqa: PTH111, which never raises
        return path if query is None else Database(None, query, path)
    if query is None:
        return source
    if isinstance(source, Database):
        return replace(source, query=query)
    raise InputError("query: it needs a database URL or a SQLite file to read from.")


def as_sources(sources: Sequence[Any], queries: str | Sequence[str] | None) -> list[Any]:
    """Several sources, with one query for all of the databases among them or one for each in turn."""
    found = [as_source(source) for source in sources]
    given = [queries] if isinstance(queries, str) else list(queries or ())
    databases = [index for index, source in enumerate(found) if is_database(source)]
    if given and (not databases or len(given) not in (1, len(databases))):
        raise InputError(
            "query: give one for all of the database URLs and SQLite files, or one for each. "
            f"There are {len(databases)} of those."
        )
    for index, query in zip(databases, given * len(databases), strict=False):
        found[index] = as_source(found[index], query)
    return found


def is_database(source: object) -> bool:
    is_file = isinstance(source, Path) and source.suffix.lower() in SQLITE_SUFFIXES
    return is_file or isinstance(source, Database)
