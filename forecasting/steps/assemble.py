"""Join the shards' parts of a forecast, or of one of its tables, into one Parquet file."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.checksums import checksum
from forecasting.services.store.working_files import read_table
from forecasting.serving.outputs import FORECAST, reconciles
from forecasting.state.run import Run
from forecasting.steps.choose_model import Serving
from forecasting.steps.predict import Predictor

_ROW_GROUP = 50_000
"""Small enough for a reader to fetch one series quickly."""
_WITH_REVISION = (FORECAST, "scenarios")
"""The outputs that have the forecast's columns, in which `revision` follows `origin`."""


def _parts(run: Run, serving: Serving, output: str, revision: int) -> Iterator[pa.Table]:
    if output == "totals" and reconciles(run.pipeline):
        yield Predictor(run, serving).upper_rows()
    for shard in range(serving.dataset.shards):
        part = read_table(run.store, run.keys.work(serving.id).part(output, shard))
        if output in _WITH_REVISION:
            part = part.add_column(part.column_names.index("origin") + 1, "revision", pa.repeat(revision, len(part)))
        yield part


def assemble(run: Run, serving: Serving, output: str, revision: int, path: Path) -> str:
    """Write the file, which is the same for any number of shards, and return its checksum."""
    tables = _parts(run, serving, output, revision)
    pending = next(tables)
    repeated = [field.name for field in pending.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, pending.schema, use_dictionary=repeated) as writer:
        for table in tables:
            whole = len(pending) // _ROW_GROUP * _ROW_GROUP
            if whole:
                writer.write_table(pending[:whole].combine_chunks(), _ROW_GROUP)
            pending = pa.concat_tables([pending[whole:], table])
        if len(pending):
            writer.write_table(pending.combine_chunks(), _ROW_GROUP)
    return checksum(path)
