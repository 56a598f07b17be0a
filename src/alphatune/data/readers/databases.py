"""SQLite files and database servers, which are read over a connection that cannot write."""

import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from alphatune.data.table import Reading, Table, check_width
from alphatune.errors import InputError
from alphatune.extras import import_extra
from alphatune.schema import fold
from alphatune.terms.database import PASSWORD, Database
from alphatune.wording import gist, listed, quoted

_READ_ONLY_TRANSACTIONS = ("postgresql", "mysql", "mariadb", "oracle")
_LITERALS_AND_COMMENTS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*(?!!).*?\*/""", re.DOTALL)
_WRITING_WORDS = re.compile(
    r"\b(insert|update|delete|merge|create|alter|drop|truncate|grant|revoke|deny|commit|exec|execute|call)\b"
)
_CONNECT_SECONDS = 20


@dataclass(frozen=True)
class _Connection:
    dialect: str
    tables: Callable[[], Iterable[str]]
    quote: Callable[[str], str]
    select: Callable[[str], tuple[Sequence[str], Iterable[Sequence[Any]]]]
    """The names of a query's columns, and its rows as they arrive."""


def read_database(origin: str, database: Database, reading: Reading) -> Table:
    secrets = database.revealed(origin)
    if database.file and not database.file.is_file():
        raise InputError(f"{origin}: there is no such file. Check the path.")
    try:
        with _connect(origin, database, secrets) as connection:
            query = database.query or _query_for_table(origin, connection, reading)
            _check_only_reads(origin, query, connection.dialect)
            names, rows = connection.select(query)
            check_width(origin, len(names))
            frame = pd.DataFrame([tuple(row) for row in rows], columns=list(names), dtype=object)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each driver has exceptions of its own.
        raise InputError(
            f"{origin}: the database cannot be read ({_complaint(error, secrets.values())}). "
            "Check its address, its password and the `query`."
        ) from None
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    table = Table.of(origin, frame.dropna(how="all") if reading.labelled else frame)
    is_ordered = database.file or re.search(r"\border\s+by\b", _code(query))
    return table if is_ordered or reading.rows_apart or not reading.labelled else _in_fixed_order(table)


def _complaint(error: Exception, secrets: Collection[str]) -> str:
    text = str(getattr(error, "orig", None) or error)
    for secret in filter(None, secrets):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return gist(Exception(text or type(error).__name__))


def _in_fixed_order(table: Table) -> Table:
    """A server may send the same rows in any order, and a run that is resumed or audited needs one order."""
    keys = pd.util.hash_pandas_object(table.frame.map(str), index=False).to_numpy()
    return replace(table, frame=table.frame.iloc[keys.argsort(kind="stable")])


def _code(query: str) -> str:
    """The query in lower case, without its quoted parts and comments."""
    return _LITERALS_AND_COMMENTS.sub(" ", query).lower()


def _check_only_reads(origin: str, query: str, dialect: str) -> None:
    """A second statement could end the read-only transaction, and some servers have no such transaction."""
    code = _code(query).rstrip("; \t\r\n")
    is_guarded = dialect in ("sqlite", *_READ_ONLY_TRANSACTIONS)
    selects = re.match(r"[\s(]*(select|with|table|values)\b", code) and not re.search(r";|\binto\b", code)
    if not selects or (not is_guarded and _WRITING_WORDS.search(code)):
        raise InputError(
            f'{origin}: the `query` must be one SELECT that changes nothing, such as "SELECT * FROM visits".'
        )


def _query_for_table(origin: str, connection: _Connection, reading: Reading) -> str:
    """The query for the only table or view, or else for the only one that has a known column."""
    queries = {name: f"SELECT * FROM {connection.quote(name)}" for name in sorted(connection.tables())}
    if not queries:
        raise InputError(f"{origin}: no table was found in it. Give a `query` that names one.")
    fitting = list(queries)
    if 1 < len(queries) <= 100:
        columns = {
            name: set(map(fold, connection.select(f"{queries[name]} WHERE 1 = 0")[0])) for name in queries
        }
        fitting = [name for name in queries if columns[name] & reading.known_names] or fitting
    if len(fitting) > 1:
        raise InputError(
            f"{origin}: it has the tables {listed(map(quoted, fitting))}. "
            f"Say which rows to read, as with query = '{queries[fitting[0]]}'."
        )
    return queries[fitting[0]]


@contextmanager
def _connect(origin: str, database: Database, secrets: Mapping[str, str]) -> Iterator[_Connection]:
    if database.file and not database.url:
        with closing(_open_sqlite(database.file)) as file:
            yield _sqlite_connection(file)
        return
    sqlalchemy = import_extra("sqlalchemy", "sql", f"{origin}: a database URL")
    # Leaving the block rolls the transaction back, and nothing ever commits it.
    with _engine(sqlalchemy, origin, database, secrets).connect() as connection:
        dialect = connection.dialect
        if dialect.name in _READ_ONLY_TRANSACTIONS:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")

        def tables() -> list[str]:
            inspector = sqlalchemy.inspect(connection)
            return [*inspector.get_table_names(), *inspector.get_view_names()]

        def select(query: str) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
            # A cursor on the server takes one SELECT only, and no % or : in the text is a parameter.
            options = {"no_parameters": True, "stream_results": True}
            result = connection.exec_driver_sql(query.rstrip("; \t\r\n"), execution_options=options)
            return list(result.keys()), result

        yield _Connection(dialect.name, tables, dialect.identifier_preparer.quote_identifier, select)


def _engine(sqlalchemy: ModuleType, origin: str, database: Database, secrets: Mapping[str, str]) -> Any:
    options: dict[str, Any] = {"poolclass": sqlalchemy.NullPool}
    if file := database.file:
        return sqlalchemy.create_engine("sqlite://", creator=lambda: _open_sqlite(file), **options)
    url = sqlalchemy.make_url(re.sub("^postgres:", "postgresql:", database.url or ""))
    url = url.set(password=secrets.get(PASSWORD)).difference_update_query(["autocommit"])
    url = url.update_query_dict({option: secret for option, secret in secrets.items() if option != PASSWORD})
    if (
        url.get_backend_name() == "postgresql"
        and "connect_timeout" not in url.query
        and "pg8000" not in url.drivername
    ):
        options["connect_args"] = {"connect_timeout": _CONNECT_SECONDS}
    try:
        return sqlalchemy.create_engine(url, **options)
    except sqlalchemy.exc.NoSuchModuleError:
        raise InputError(
            f"{origin}: SQLAlchemy knows no database called {quoted(url.drivername)}. "
            "Correct the URL, install its dialect, or give the path of a file on this machine."
        ) from None
    except ModuleNotFoundError as error:
        driver = error.name or ""
        package = {"psycopg": '".[sql]"', "psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}.get(
            driver, driver
        )
        raise InputError(f"{origin}: this URL needs the driver {driver}; pip install {package}") from None


def _open_sqlite(file: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)
    connection.execute("PRAGMA query_only = ON")
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    return connection


def _sqlite_connection(connection: sqlite3.Connection) -> _Connection:
    def tables() -> list[str]:
        listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        return [name for (name,) in connection.execute(listing) if not name.startswith("sqlite_")]

    def select(query: str) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        cursor = connection.execute(query)
        return [column[0] for column in cursor.description], cursor

    return _Connection("sqlite", tables, lambda name: '"{}"'.format(name.replace('"', '""')), select)
