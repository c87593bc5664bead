"""Forecasts as CSV, which people open in spreadsheets."""

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


def _as_text(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)


def _cell(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("s", column.type.tz), safe=False)
    return _as_text(column) if pa.types.is_string(column.type) else column


def csv_chunks(parquet: pa.NativeFile | str) -> Iterator[bytes]:
    """Convert a published Parquet file, a batch at a time."""
    file = pq.ParquetFile(parquet, pre_buffer=False)
    names = _as_text(pa.array(file.schema_arrow.names)).to_pylist()
    header_alone = [pa.RecordBatch.from_pylist([], file.schema_arrow)]
    for number, batch in enumerate(file.iter_batches() if file.metadata.num_rows else header_alone):
        cells = pa.record_batch([_cell(column) for column in batch.columns], names)
        pyarrow.csv.write_csv(cells, chunk := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=number == 0))
        yield chunk.getvalue()
