"""What each kind of database does in its own way: keeping writers apart, holding times, and taking many rows."""

import io
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa

from forecasting.records import digest

LOCK_SECONDS = 600
"""How long a run waits for another's write, or for a reader that blocks it. Then it fails, and may be retried."""


def take_write_lock(connection: sa.Connection, table: str) -> None:
    """Begin the transaction, and keep our other runs out of `table` until it ends. The table need not exist yet."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000:.0f}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    elif connection.dialect.name == "postgresql":
        # At a stricter level, we would not see what the run that we waited for has written.
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {LOCK_SECONDS * 1000:.0f}")
        lock = int.from_bytes(bytes.fromhex(digest("forecasting", table)), signed=True)
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.cast(lock, sa.BigInteger))))


def _times_as_text(rows: pa.RecordBatch) -> pa.RecordBatch:
    """As `2026-09-01 05:00:00`, with a Z if it is in UTC. A forecast has few distinct times, each spelt once."""
    for position, field in enumerate(rows.schema):
        if pa.types.is_timestamp(field.type):
            times = rows.column(position).dictionary_encode()
            text = pc.replace_substring(times.dictionary.cast(pa.string()), ".000", "")
            rows = rows.set_column(position, field.name, text.take(times.indices))
    return rows


def storable(connection: sa.Connection, rows: pa.RecordBatch) -> pa.RecordBatch:
    """`rows` in the types that the database has. SQLite has none for times, and its functions read them from text."""
    return _times_as_text(rows) if connection.dialect.name == "sqlite" else rows


def _copy(connection: sa.Connection, table: sa.Table, rows: pa.RecordBatch) -> None:
    """Arrow quotes all text and leaves nulls bare, which is just how PostgreSQL tells an empty text from none."""
    import psycopg2
    from psycopg2.sql import SQL, Identifier

    statement = SQL("COPY {} ({}) FROM STDIN (FORMAT csv, HEADER, ENCODING 'UTF8')").format(
        Identifier(*filter(None, (table.schema, table.name))), SQL(", ").join(Identifier(c.name) for c in table.c)
    )
    pyarrow.csv.write_csv(_times_as_text(rows), text := io.BytesIO())
    text.seek(0)
    try:
        with closing(connection.connection.cursor()) as cursor:
            cursor.copy_expert(statement, text, 2**20)
    except psycopg2.Error as error:
        # SQLAlchemy has no COPY, so it has not seen this error.
        lost = bool(connection.connection.closed)
        raise sa.exc.DBAPIError(None, None, error, connection_invalidated=lost) from None


def insert_rows(connection: sa.Connection, table: sa.Table, rows: pa.RecordBatch) -> None:
    """`table` has the columns of `rows`, in their order and with their names as keys."""
    if connection.dialect.driver == "psycopg2":
        _copy(connection, table, rows)
    elif connection.dialect.name == "sqlite":
        # As tuples, they are spared SQLAlchemy's work on each value, which takes longer than SQLite's own.
        values = zip(*(column.to_numpy(zero_copy_only=False).tolist() for column in rows.columns), strict=True)
        connection.exec_driver_sql(str(table.insert().compile(connection)), list(values))
    else:
        connection.execute(table.insert(), rows.to_pylist())
