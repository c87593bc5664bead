"""Several Arrow tables in one file, one stream after another: the form of shards and stored panels."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa


@contextmanager
def appending(path: Path, schema: pa.Schema, compression: str = "zstd") -> Iterator[pa.ipc.RecordBatchStreamWriter]:
    """A writer of one more table at the end of the file."""
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.OSFile(str(path), "ab") as file, pa.ipc.new_stream(file, schema, options=options) as writer:
        yield writer


def append(path: Path, table: pa.Table) -> None:
    with appending(path, table.schema) as writer:
        writer.write_table(table)


def streams(path: Path) -> Iterator[pa.ipc.RecordBatchStreamReader]:
    """The file's tables in turn. Read each to its end before asking for the next."""
    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            yield pa.ipc.open_stream(file)
