"""The rows of the source `overrides` with which the newest forecast was made."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecasting.errors import ForecastingError
from forecasting.ingest.side.side_rows import FAR_AHEAD
from forecasting.panel.calendar import to_index
from forecasting.services.store.working_files import read_sealed
from forecasting.state.keys import Keys
from forecasting.web.list_pages import ListPage
from forecasting.web.views import Browser


class ListedOverride(NamedTuple):
    where: dict[str, str]
    """The labels that choose its series; none for all."""
    ids: list[str] | None
    """Those of its series, if it names just one."""
    first: datetime
    last: datetime | None
    """None until further notice."""
    value: float | None
    factor: float | None
    reason: str
    author: str


def overrides_in_force(browser: Browser, author: str | None, number: int) -> tuple[list[ListedOverride], ListPage]:
    """One page of those of an `author`, or of all, the earliest first."""
    pipeline, key = browser.pipeline, Keys(browser.latest.pipeline).dataset(browser.dataset.key).side_table("overrides")
    if (content := read_sealed(browser.store, key)) is None:
        raise ForecastingError("The list of overrides is missing or damaged. The next forecast makes a new one.")
    rows = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    if author is not None and len(rows):
        rows = rows.filter(pc.equal(rows["author"], author))
    page = ListPage.of(number, len(rows))
    listed = []
    for row in rows.take(pc.sort_indices(rows["start"])[page.start : page.stop]).to_pylist():
        where = {name: row[name] for name in pipeline.labels if row.get(name)}
        ids = [where[name] for name in pipeline.id] if set(pipeline.id) <= set(where) else None
        first, last = to_index(np.array([row["start"], row["end"]]), pipeline.timezone)
        is_open = timedelta(microseconds=int(FAR_AHEAD - row["end"])) < 2 * browser.period
        notes = {name: row[name] for name in ("value", "factor", "reason", "author")}
        listed.append(ListedOverride(where, ids, first, None if is_open else last, **notes))
    return listed, page
