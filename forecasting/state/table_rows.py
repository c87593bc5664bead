"""A few rows, or a few sums, of a large published file, without holding the rest of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecasting.errors import ForecastingError
from forecasting.services.store import Store, StoredObject
from forecasting.services.store.ranges import open_file

DAMAGE = (pa.ArrowException, OSError, ValueError, LookupError)
"""How a damaged Parquet file fails. Its footer may still parse, and then a column is missing or of another kind."""


@contextmanager
def opened(store: Store, entry: StoredObject) -> Iterator[pq.ParquetFile]:
    """Damage that shows while the file is read is reported under its address."""
    try:
        yield pq.ParquetFile(open_file(store, entry), page_checksum_verification=True)
    except DAMAGE:
        raise ForecastingError(f"{store.address(entry.key)} is damaged. Restore it from a backup.") from None


def _groups_that_may_hold(file: pq.ParquetFile, where: Mapping[str, str]) -> Iterator[int]:
    """Published files are sorted by series, so their statistics rule out nearly every row group."""
    wanted = {file.schema_arrow.names.index(name): text for name, text in where.items()}
    for group in range(file.num_row_groups):
        ranges = ((file.metadata.row_group(group).column(column).statistics, text) for column, text in wanted.items())
        if all(not (known and known.has_min_max) or known.min <= text <= known.max for known, text in ranges):
            yield group


def rows_where(file: pq.ParquetFile, where: Mapping[str, str], columns: Sequence[str]) -> pa.Table:
    """The `columns` of the rows that have the given text in each column of `where`."""
    parts = [file.schema_arrow.empty_table().select(columns)]
    for group in _groups_that_may_hold(file, where):
        keys = file.read_row_group(group, list(where), use_threads=False)
        everything = pa.repeat(True, file.metadata.row_group(group).num_rows)
        chosen = reduce(pc.and_, (pc.equal(keys[name], text) for name, text in where.items()), everything)
        if pc.any(chosen).as_py():
            parts.append(file.read_row_group(group, columns, use_threads=False).filter(chosen))
    return pa.concat_tables(parts)


def summed_rows(
    file: pq.ParquetFile,
    by: Sequence[str],
    value: str,
    keep: Callable[[pa.Table], pa.Table],
    judged_by: Sequence[str],
    where: Mapping[str, str] = {},
) -> pa.Table:
    """The sum of `value` for each combination of `by`, over the rows that `keep` keeps by the columns `judged_by`.

    `where` is what all those rows have in common, and spares the row groups that cannot hold them.
    """

    def summed(rows: pa.Table) -> pa.Table:
        return rows.group_by(by, use_threads=False).aggregate([(value, "sum")]).rename_columns([*by, value])

    columns = list(dict.fromkeys((*by, value, *judged_by)))
    groups = (file.read_row_group(group, columns, use_threads=False) for group in _groups_that_may_hold(file, where))
    nothing = file.schema_arrow.empty_table().select([*by, value])
    return summed(pa.concat_tables([nothing, *(summed(keep(rows)) for rows in groups)]))
