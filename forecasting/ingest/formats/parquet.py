"""Parquet, read a batch at a time."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet

from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.formats.table import BATCH_CELLS, Table
from forecasting.ingest.repairs import RepairLog


def open_parquet(file: RawFile) -> Table:
    schema = pyarrow.parquet.read_schema(file.path)

    def read(positions: Sequence[int], repairs: RepairLog) -> Iterator[list[pa.Array]]:
        names = [schema.names[position] for position in positions]
        text = [name for name in names if schema.field(name).type in (pa.string(), pa.large_string())]
        with pyarrow.parquet.ParquetFile(file.path, read_dictionary=text, pre_buffer=False) as parquet:
            for batch in parquet.iter_batches(max(BATCH_CELLS // len(names), 1), columns=names):
                yield [batch.column(name) for name in names]

    return Table(file.name, schema.names, read)
