"""The rows of an SQL query, streamed in chunks into one Parquet file."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from forecasting.config.secret_names import names_a_secret
from forecasting.config.sections import split_at_since
from forecasting.errors import DataRefused, UsageError
from forecasting.records import digest
from forecasting.services.credentials import Connection
from forecasting.services.database import connected, open_database, sqlite_file
from forecasting.services.sources.item import Item

CHUNK_ROWS = 50_000
BEFORE_ALL = "0001-01-01"
"""The first value of `:since`. As text, it compares with a column of dates, of timestamps or of text."""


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
        with connected(engine, shown, "The query", "Correct 'query'.") as connection:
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


def query_item(query: str, address: str | Connection, folder: Path, shown: str, since: object = None) -> Item:
    """The result of `query`, run in a transaction that is never committed. `since` is bound to `:since`."""
    engine = open_database(address, folder, shown)
    if (file := sqlite_file(engine)) and not file.is_file():
        raise DataRefused(f"No database file found at {shown}. Check the path.")
    public = engine.url.difference_update_query(filter(names_a_secret, engine.url.query))
    database = digest(public.render_as_string(hide_password=True))
    return Item(f"the query at {shown}", partial(_export, query, engine, shown, since=since), origin=database)
