"""The SQL table that the key `publish` names. A forecast goes into it whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from forecasting.config.destination import PIPELINE_COLUMN, Destination
from forecasting.errors import UsageError
from forecasting.services.credentials import expand, find_connection
from forecasting.services.database import connected, open_database, sqlite_file
from forecasting.services.sources import source_label
from forecasting.services.sql_table.bulk_load import insert_rows, storable, take_write_lock
from forecasting.services.sql_table.table_columns import prepare_table, reflect_table, refuse_mixed_times

BATCH_ROWS = 50_000
"""Rows that are held in memory at once."""


@contextmanager
def _connected(destination: Destination, folder: Path) -> Iterator[sa.Connection]:
    shown = source_label(destination)
    address = find_connection(destination.connection) if destination.connection else expand(destination.uri or "")
    engine = open_database(address, folder, shown)
    file = sqlite_file(engine)
    if engine.name == "sqlite" and not (file and file.parent.is_dir() and file.name != ":memory:"):
        raise UsageError(f"{shown} names no file in a folder that exists. Write it as sqlite:///forecasts.db.")
    cure = "Correct 'publish', the table, or the rights of the database's user."
    with connected(engine, shown, f"Writing to the table '{destination.table}'", cure) as connection:
        yield connection


def check_destination(destination: Destination, folder: Path) -> None:
    """Raise unless the database takes the login, and the table is absent or one of forecasts. No row is written."""
    with _connected(destination, folder) as connection:
        reflect_table(connection, destination)


def _marked(rows: pa.RecordBatch, marks: dict[str, pa.Scalar]) -> pa.RecordBatch:
    for name, value in marks.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    return rows


def write_forecast(
    destination: Destination, folder: Path, path: Path, pipeline: str, as_of: datetime, is_due: Callable[[], bool]
) -> bool:
    """Put the Parquet file at `path` in the place of the pipeline's rows of that `as_of`, or else of all its rows.

    `is_due` is asked once no other run can write to the table, so a slow run cannot undo a later one's work.
    Returns its answer. The path of an SQLite file starts at `folder`.
    """
    with _connected(destination, folder) as connection, pq.ParquetFile(path, pre_buffer=False) as forecast:
        take_write_lock(connection, destination.name)
        if not is_due():
            return False
        given = pa.record_batch({PIPELINE_COLUMN: [pipeline], "as_of": pa.array([as_of], pa.timestamp("ms", "UTC"))})
        marks = {name: column[0] for name, column in zip(given.column_names, storable(connection, given), strict=True)}

        def stored(rows: pa.RecordBatch) -> pa.RecordBatch:
            return _marked(storable(connection, rows), marks)

        no_rows = pa.RecordBatch.from_pylist([], forecast.schema_arrow)
        table = prepare_table(connection, destination, stored(no_rows).schema)
        replaced = marks if destination.history else [PIPELINE_COLUMN]
        connection.execute(table.delete().where(*(table.c[name] == marks[name].as_py() for name in replaced)))
        refuse_mixed_times(connection, table, forecast.schema_arrow)
        for rows in forecast.iter_batches(BATCH_ROWS):
            insert_rows(connection, table, stored(rows))
        connection.commit()
    return True
