"""An SQL source that fetches only what is new: the rows after the time `since`, which follows the newest row.

The rows up to `since` are *settled*, in files that never change. All later ones are replaced by each pull, so a row
that has been corrected, added or deleted there is seen. Rows settle only once validation has accepted their pull.

`since` is always a time that the query has returned, and the rows of that very time come from the settled files. So it
has the column's own type and spelling, and a query that sums by week or month never gives part of a period.
"""

import logging
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecasting.checksums import checksum
from forecasting.config.sections import Source
from forecasting.errors import DataRefused, UsageError
from forecasting.ingest.formats.table import folded
from forecasting.records import digest
from forecasting.services.sources import list_items, source_label
from forecasting.services.sources.sql import BEFORE_ALL, common_field
from forecasting.services.store import read_if_valid
from forecasting.state.objects import Objects
from forecasting.state.pulls import LastPull, PulledFile, SeenFile, as_pulled, feed_id, remember_pull, store_new
from forecasting.state.run import Run
from forecasting.state.verdict import Validation

log = logging.getLogger(__name__)

_WIDEST_OFFSETS = timedelta(hours=26)
"""By so much can times with different offsets from UTC be out of order when they are sorted as text."""


class _LastFetch(LastPull):
    """Its `files` are the settled ones, then that of the rows up to `next_since` if there are any, then the rest."""

    settings: str
    """A digest of all that the settled rows depend on, other than the query."""
    columns: str
    """Their Arrow schema, in hexadecimal."""
    as_of: datetime
    settled: int
    since: str | None
    """None while no row has settled."""
    next_since: str | None


def _time_column(run: Run, source: Source, schema: pa.Schema) -> str:
    wanted = run.pipeline.time
    found = [field for field in schema if len(wanted) == 1 and folded(field.name) == folded(wanted[0])]
    if not (
        found and any(test(found[0].type) for test in (pa.types.is_date, pa.types.is_timestamp, pa.types.is_string))
    ):
        raise UsageError(
            f"'window' needs the query at {source_label(source)} to return the time as one column of dates, "
            f"timestamps or ISO text, and '{', '.join(wanted)}' is not one. Select it as that, or remove 'window'."
        )
    return str(found[0].name)


def _as_text(since: pa.Scalar | None) -> str | None:
    return None if since is None else str(since.cast(pa.string()).as_py())


def _next_since(rows: Path, column: str, window: timedelta, now: datetime, shown: str) -> pa.Scalar | None:
    """The last time before the period in which the window starts. Rows that lie in the future do not move it."""
    distinct = [pc.unique(batch[column]) for batch in pq.ParquetFile(rows).iter_batches(columns=[column])]
    values = pc.unique(pa.chunked_array(distinct)).sort()
    times = pd.to_datetime(values.cast(pa.string()).to_pandas(), format="ISO8601", utc=True, errors="coerce")
    # As text, 2026-3-9 comes after 2026-3-10, so the database would leave out rows that are later than `:since`.
    if (unsorted := times.isna() | (times.cummax() - times > _WIDEST_OFFSETS)).any():
        raise DataRefused(
            f"The query at {shown} gives {values[int(unsorted.argmax())].as_py()!r} for '{column}'. With 'window', "
            "each row needs a time such as 2026-03-14, which sorts as text. Correct the row or the query."
        )
    first_open = times[times <= times[times <= now].max() - window].max()
    position = int((times >= first_open).argmax())
    return values[position - 1] if position else None


def _write_between(
    rows: Path, schema: pa.Schema, column: str, after: pa.Scalar | None, until: pa.Scalar | None
) -> Path | None:
    """Those of the `rows`, in a file beside them that is named by its hash. None if there are none."""

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in pq.ParquetFile(rows).iter_batches():
            batch = batch.cast(schema, safe=False)
            batch = batch if after is None else batch.filter(pc.greater(batch[column], after))
            yield batch if until is None else batch.filter(pc.less_equal(batch[column], until))

    path = rows.with_name(uuid.uuid4().hex)
    with pq.ParquetWriter(path, schema) as writer:
        for batch in filter(len, batches()):
            writer.write_batch(batch)
    return path.replace(path.with_name(checksum(path))) if pq.read_metadata(path).num_rows else None


def _holds(stored: pa.Schema, fetched: pa.Schema) -> bool:
    """Whether new rows fit the columns of the settled ones, as whole numbers fit a column of floats."""
    return stored.names == fetched.names and all(
        common_field([old, new]) == old for old, new in zip(stored, fetched, strict=True)
    )


def _settled(run: Run, last: _LastFetch | None, sizes: dict[str, int]) -> tuple[dict[str, SeenFile], str | None]:
    """The files whose rows need not be fetched again, and their last time."""
    if last is None or run.accept:
        return {}, None
    verdict = read_if_valid(run.store, run.keys.last_validation, Validation)
    accepted = verdict is not None and verdict.passed and verdict.as_of >= last.as_of
    moves_on = accepted and last.next_since != last.since
    files = dict(list(last.files.items())[: last.settled + moves_on])
    if not all(sizes.get(seen.sha256, -1) == seen.stored_size for seen in files.values()):
        log.warning("Stored rows of a query are damaged or missing, so all are fetched again")
        return {}, None
    return files, last.next_since if moves_on else last.since


def pull_new_rows(run: Run, source: Source, window: timedelta, folder: Path) -> list[PulledFile]:
    """Store what the query gives now, and return files that hold all its rows, each for its own stretch of time."""
    objects, key, shown = Objects(run.store, run.keys), run.keys.last_pull(feed_id(source)), source_label(source)
    (everything,) = list_items(source, Path(run.pipeline.folder), BEFORE_ALL)
    settings = digest(everything.origin, window, run.pipeline.time)
    last, sizes = read_if_valid(run.store, key, _LastFetch), objects.sizes()
    files, since_text = _settled(run, last if last and last.settings == settings else None, sizes)

    rows, since = folder / uuid.uuid4().hex, None
    if last and since_text:
        schema = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(last.columns)))
        since = pa.scalar(since_text).cast(schema.field(_time_column(run, source, schema)).type)
        list_items(source, Path(run.pipeline.folder), since.as_py())[0].fetch(rows)
        if not _holds(schema, pq.read_schema(rows)):
            log.info("The columns of the query at %s have changed, so all its rows are fetched again", shown)
            files, since = {}, None
    if since is None:
        everything.fetch(rows)
        schema = pq.read_schema(rows)

    column, settled = _time_column(run, source, schema), len(files)
    proposed = _next_since(rows, column, window, run.started, shown)
    proposed = None if proposed is None else proposed.cast(schema.field(column).type)
    moves_on = proposed is not None and (since is None or pc.greater(proposed, since).as_py())
    next_since = proposed if moves_on else since
    stretches = {f"{everything.name}, up to {_as_text(next_since)}": (since, next_since)} if moves_on else {}
    for name, (after, until) in (stretches | {everything.name: (next_since, None)}).items():
        if path := _write_between(rows, schema, column, after, until):
            files[name] = SeenFile(path.name)
    rows.unlink()

    fetch = _LastFetch(
        files=store_new(objects, files, last or LastPull(), sizes, folder),
        settings=settings,
        columns=schema.serialize().hex().decode(),
        as_of=run.as_of,
        settled=settled,
        since=_as_text(since),
        next_since=_as_text(next_since),
    )
    if run.live:  # No other run's validation is recorded.
        remember_pull(run, key, fetch, last or LastPull())
    return as_pulled(files)
