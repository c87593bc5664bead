"""Connections to SQL databases, whose failures are worded without the login."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sa

from forecasting.errors import ForecastingError, Unavailable, UsageError
from forecasting.services.credentials import Connection
from forecasting.services.database_urls import DatabaseLogin, database_login

_TRANSIENT_STATES = ("08", "40", "53", "55", "57")
"""The SQLSTATE classes worth a retry: connection, rollback, resources, locks and operator intervention."""
_REJECTED = re.compile(r"authentication|password|access denied|login failed|does not exist|unknown database", re.I)


def _login(address: str | Connection, shown: str) -> DatabaseLogin:
    if isinstance(address, Connection):
        return database_login(address)
    try:
        return DatabaseLogin(sa.make_url(address), {})
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(f"{shown} is not a database URL, such as postgresql://user:password@host/name.") from None


def open_database(address: str | Connection, folder: Path, shown: str) -> sa.Engine:
    """Nothing is connected yet. The path of an SQLite file starts at `folder`, and messages say `shown`."""
    url, arguments = _login(address, shown)
    options: dict[str, Any] = {"connect_args": arguments}
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg2")
    if url.drivername.startswith("postgresql+psycopg") and "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": "10"})
    if url.get_backend_name() == "sqlite" and url.database:
        file = folder / url.database
        url = url.set(database=str(file))
        if isinstance(address, Connection):  # Its extras, such as mode=ro, are those of SQLite's own URIs.
            uri = f"{file.absolute().as_uri()}?{urlencode(url.query)}"
            url, options = url.set(query={}), {"creator": partial(sqlite3.connect, uri, uri=True)}
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, **options)
    except ImportError as error:
        cure = 'In the checkout, run: pip install ".[postgres]"' if error.name == "psycopg2" else "Install it."
        raise ForecastingError(f"{shown} needs the driver {error.name}. {cure}") from None
    except (sa.exc.ArgumentError, ValueError):
        cure = "Install snowflake-sqlalchemy." if url.drivername == "snowflake" else "Check the URL."
        raise UsageError(f"SQLAlchemy does not know the kind of database at {shown}. {cure}") from None


def sqlite_file(engine: sa.Engine) -> Path | None:
    return Path(engine.url.database) if engine.name == "sqlite" and engine.url.database else None


@contextmanager
def connected(engine: sa.Engine, shown: str, work: str, cure: str) -> Iterator[sa.Connection]:
    """What is not committed is rolled back. If the database refuses the `work`, the message ends on the `cure`."""
    try:
        connection = engine.connect()
    except sa.exc.DBAPIError as error:
        # The driver quotes the host, where a mistyped URL has part of its password.
        if _REJECTED.search(str(error.orig)):
            raise ForecastingError(f"{shown} rejects the login. Check the user, password and database.") from None
        place = "that the file can be opened" if engine.name == "sqlite" else "its host and port"
        raise Unavailable(f"Cannot reach the database at {shown}. Check {place}.") from None
    try:
        with connection:
            yield connection
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).strip().partition("\n")[0]
        if engine.url.password:
            cause = cause.replace(engine.url.password, "***")
        state = getattr(error.orig, "pgcode", None) or getattr(error.orig, "sqlstate", None) or ""
        if error.connection_invalidated or state.startswith(_TRANSIENT_STATES) or "database is locked" in cause:
            raise Unavailable(f"{work} at {shown} was cut short: {cause}. Try again.") from None
        raise UsageError(f"{work} at {shown} fails: {cause}. {cure}") from None
