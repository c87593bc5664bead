"""The rows of an SQL query, streamed in chunks into one Parquet file."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from forecasting.config.secret_names import names_a_secret
from forecasting.config.sections import split_at_since
from forecasting.errors import DataRefused, ForecastingError, Unavailable, UsageError
from forecasting.records import digest
from forecasting.services.sources.item import Item

CHUNK_ROWS = 50_000
BEFORE_ALL = "0001-01-01"
"""The first value of `:since`. As text, it compares with a column of dates, of timestamps or of text."""
_TRANSIENT_STATES = ("08", "40", "53", "55", "57")
"""The SQLSTATE classes worth a retry: connection, rollback, resources, locks and operator intervention."""
_REJECTED = re.compile(r"authentication|password|access denied|login failed|does not exist|unknown database", re.I)


def _engine(address: str, folder: Path, shown: str) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(f"{shown} is not a database URL, such as postgresql://user:password@host/name.") from None
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg2")
    if url.drivername.startswith("postgresql+psycopg") and "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": "10"})
    if url.get_backend_name() == "sqlite" and url.database:
        if not (folder / url.database).is_file():
            raise DataRefused(f"No database file found at {shown}. Check the path.")
        url = url.set(database=str(folder / url.database))
    try:
        return sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        cure = 'In the checkout, run: pip install ".[postgres]"' if error.name == "psycopg2" else "Install it."
        raise ForecastingError(f"{shown} needs the driver {error.name}. {cure}") from None
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(f"SQLAlchemy does not know the kind of database at {shown}. Check the URL.") from None


@contextmanager
def _connect(engine: sa.Engine, shown: str) -> Iterator[sa.Connection]:
    try:
        connection = engine.connect()
    except sa.exc.DBAPIError as error:
        # The driver quotes the host, where a mistyped URL has part of its password.
        if _REJECTED.search(str(error.orig)):
            raise ForecastingError(f"{shown} rejects the login. Check the user, password and database.") from None
        raise Unavailable(f"Cannot reach the database at {shown}. Check its host and port.") from None
    try:
        with connection:
            yield connection
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).strip().partition("\n")[0]
        if engine.url.password:
            cause = cause.replace(engine.url.password, "***")
        state = getattr(error.orig, "pgcode", None) or getattr(error.orig, "sqlstate", None) or ""
        if error.connection_invalidated or state.startswith(_TRANSIENT_STATES) or "database is locked" in cause:
            raise Unavailable(f"The query at {shown} was cut short: {cause}. Try again.") from None
        raise UsageError(f"The query at {shown} fails: {cause}. Correct 'query'.") from None


def _column(values: Sequence[Any]) -> pa.Array:
    """Values as Arrow types them, or as text where it has no plain type for them all."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.array(values)
        if pa.types.is_timestamp(column.type) and column.type.tz:
            return column.cast(pa.timestamp("us", "UTC"))
        if not (pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType)):
            return column
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def common_field(fields: Sequence[pa.Field]) -> pa.Field:
    """A column's type over all chunks: the first may hold only nulls, or only whole numbers."""
    try:
        return pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive").field(0)
    except pa.ArrowException:
        return fields[0].with_type(pa.string())


def _execute(connection: sa.Connection, query: str, since: object) -> sa.CursorResult[Any]:
    connection = connection.execution_options(yield_per=CHUNK_ROWS, postgresql_readonly=True)
    if since is None:
        return connection.execution_options(no_parameters=True).exec_driver_sql(query)
    # SQLAlchemy would take other colons for parameters too, and does not know this one in `:since::date`.
    statement = ":since ".join(text.replace(":", r"\:") for text in split_at_since(query))
    return connection.execute(sa.text(statement), {"since": since})


def _export(query: str, engine: sa.Engine, shown: str, path: Path, since: object = None) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        chunks: dict[Path, pa.Schema] = {}
        with _connect(engine, shown) as connection:
            result = _execute(connection, query, since)
            if not result.returns_rows:
                raise UsageError(f"The query at {shown} is not one that returns rows. Write a SELECT.")
            names = list(result.keys())
            if repeated := [name for name in names if names.count(name) > 1]:
                raise UsageError(f"The query at {shown} returns '{repeated[0]}' twice. Rename one with AS.")
            for rows in result.partitions(CHUNK_ROWS):
                table = pa.table([_column(values) for values in zip(*rows, strict=True)], names=names)
                pq.write_table(table, chunk := Path(scratch) / str(len(chunks)))
                chunks[chunk] = table.schema
        if not chunks and since not in (None, BEFORE_ALL):
            raise DataRefused(
                f"The query at {shown} returns no rows from {since} on, where it had some. Check that the data is "
                "there. If those rows are gone for good, run with --accept to fetch all rows again."
            )
        if not chunks:
            raise DataRefused(f"The query at {shown} returns no rows. Check it, and that the data has arrived.")
        schema = pa.schema([common_field(fields) for fields in zip(*chunks.values(), strict=True)])
        with pq.ParquetWriter(path, schema) as writer:
            for chunk in chunks:
                writer.write_table(pq.ParquetFile(chunk).read().cast(schema, safe=False))


def query_item(query: str, address: str, folder: Path, shown: str, since: object = None) -> Item:
    """The result of `query`, run in a transaction that is never committed. `since` is bound to `:since`."""
    engine = _engine(address, folder, shown)
    public = engine.url.difference_update_query(filter(names_a_secret, engine.url.query))
    database = digest(public.render_as_string(hide_password=True))
    return Item(f"the query at {shown}", partial(_export, query, engine, shown, since=since), origin=database)
