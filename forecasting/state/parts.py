"""A shard's part of a forecast or of a table, stored as it will be published, so that publishing only joins bytes."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.services.store import Store
from forecasting.services.store.working_files import require_sealed, write_sealed
from forecasting.serving.outputs import FORECAST

_ROW_GROUP = 50_000
"""Small enough for a reader to fetch one series quickly."""
_WITH_REVISION = (FORECAST, "scenarios")
"""The outputs that have the forecast's columns, in which `revision` follows `origin`."""
_USUAL_REVISION = 1
"""A forecast claims its revision only once all its parts have passed the checks. They are written for this one."""


def encode_part(output: str, rows: pa.Table, revision: int = _USUAL_REVISION) -> bytes:
    """Rows of an output as a Parquet file. Its pages have checksums, for readers that fetch only a few of them."""
    if output in _WITH_REVISION:
        rows = rows.add_column(rows.column_names.index("origin") + 1, "revision", pa.repeat(revision, len(rows)))
    repeated = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(
        content := io.BytesIO(), rows.schema, use_dictionary=repeated, write_page_checksum=True
    ) as writer:
        if len(rows):
            writer.write_table(rows.combine_chunks(), _ROW_GROUP)
    return content.getvalue()


def write_part(store: Store, key: str, output: str, rows: pa.Table) -> None:
    write_sealed(store, key, encode_part(output, rows))


def read_encoded_part(store: Store, key: str, output: str, revision: int) -> bytes:
    """The Parquet file that `write_part` stored. It is encoded again only for a corrected forecast."""
    content = require_sealed(store, key)
    if revision == _USUAL_REVISION or output not in _WITH_REVISION:
        return content
    return encode_part(output, pq.ParquetFile(pa.BufferReader(content)).read().drop_columns("revision"), revision)
