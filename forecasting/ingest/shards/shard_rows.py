"""A shard: a table of series, and where their rows lie among the packs. It holds no rows, so a new one costs little."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.ingest.parsed.chunks import StoredRows, read_blocks
from forecasting.ingest.parsed.shelf import ByteRange, Shelf, decode_tables, encode_tables
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.shards.placement import Placed, Placement, RowArrays
from forecasting.panel.calendar import to_index
from forecasting.panel.event_list import EventList
from forecasting.pipeline import Pipeline
from forecasting.records import Record, Stored

ID, STATIC, KEY, LABEL = "id:", "static:", "key:", "label:"
"""Prefixes in the table of series. A series' KEY for a feed is the number that its rows have there.

A LABEL is a column as it is written, by which events and holidays find their series.
"""
NO_COPIES = -1
"""In the column `copies`, marks the rows of a file that neither repeats another nor is repeated."""


class Extent(NamedTuple):
    """The blocks of one chunk that may hold rows of the shard."""

    pack: str
    first_file: int
    """Where the pack's files start in the feed's table of files."""
    blocks: list[ByteRange]


class FeedPlan(Record):
    placement: Placement
    columns: tuple[str, ...]
    extents: tuple[Extent, ...]
    later_file_wins: bool
    has_copies: bool
    must_sort: bool
    """The order of a series' rows may matter, and the packs do not have them as they were delivered."""

    @property
    def needs_files(self) -> bool:
        return self.later_file_wins or self.has_copies or self.must_sort


class FeedShare(NamedTuple):
    """What a shard takes from one feed."""

    plan: FeedPlan
    keys: pa.Table
    """Each `key` that the shard's rows have in the packs, in order, and the `series` that such rows get."""
    files: pa.Table
    """For the files of all packs in turn: the `step` from the last one's number to its own, and its `copies`."""

    def read(self, pipeline: Pipeline, shelf: Shelf) -> Placed:
        plan, (keys, series) = self.plan, (self.keys[name].combine_chunks() for name in ("key", "series"))
        file_numbers, copies = np.cumsum(self.files["step"].to_numpy(), dtype=np.int32), self.files["copies"].to_numpy()
        columns = {*plan.columns, *(["file"] if plan.needs_files else []), *(["line"] if plan.must_sort else [])}
        parts = []
        for extent in plan.extents:
            stored = read_blocks(shelf, extent.pack, extent.blocks, columns)
            rows, codes = _rows_with(stored, keys, series)
            if plan.needs_files:
                listed = rows["file"] + extent.first_file
                rows |= {"file": file_numbers[listed]} | ({"copies": copies[listed]} if plan.has_copies else {})
            parts.append(plan.placement.place(pipeline, rows, stored.times, codes))
        rows = {name: np.concatenate([part.rows.pop(name) for part in parts]) for name in list(parts[0].rows)}
        if plan.must_sort:
            order = np.argsort((rows["file"].astype(np.int64) << 32) | rows.pop("line"), kind="stable")
            rows = {name: values[order] for name, values in rows.items()}
        if plan.later_file_wins:
            rows["poll"] = rows["file"]
        if not plan.has_copies:
            rows.pop("file", None)
        return Placed(rows, np.sort(np.concatenate([part.strays for part in parts])))


def _rows_with(stored: StoredRows, keys: pa.Array, series: pa.Array) -> tuple[RowArrays, np.ndarray]:
    """The rows that have one of the `keys`, with their `series`; and the codes of their times."""
    owners = series.take(pc.index_in(stored.keys, keys)).fill_null(-1).to_numpy()
    wanted, own = owners >= 0, np.flatnonzero(owners >= 0)
    chosen: slice | np.ndarray
    if len(own) and own[-1] - own[0] < len(own):  # Mostly, only the ends of the stretch belong to other shards.
        chosen = slice(stored.counts[: own[0]].sum(), stored.counts[: own[-1] + 1].sum())
    else:
        chosen = np.repeat(wanted, stored.counts)
    rows = {name: column.to_numpy(zero_copy_only=False)[chosen] for name, column in stored.columns.items()}
    return {"series": np.repeat(owners[own], stored.counts[own])} | rows, stored.codes[chosen]


class _Plans(Stored):
    events: EventList
    feeds: tuple[FeedPlan, ...]


@dataclass(frozen=True)
class Shard:
    series: pa.Table
    events: EventList
    """Those of all series, which every shard holds."""
    feeds: list[FeedShare]
    shelf: Shelf

    def read(self, pipeline: Pipeline, repairs: RepairLog | None = None) -> list[RowArrays]:
        """Each feed's rows. The series of a row in the first is a position in the table. Raises `Lost`."""
        placed = [feed.read(pipeline, self.shelf) for feed in self.feeds]
        if repairs and len(strays := placed[0].strays):
            examples = ({"row": f"{pipeline.time_column}={time}"} for time in to_index(strays, pipeline.timezone))
            repairs.set_aside("stray_time", -(-len(strays) // len(pipeline.targets)), examples)
        return [rows for rows, _ in placed]

    def columns(self, prefix: str) -> pd.DataFrame:
        """Those of the table of series that have this prefix."""
        names = [name for name in self.series.column_names if name.startswith(prefix)]
        columns = {name.removeprefix(prefix): self.series[name].to_pandas() for name in names}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self.series)))

    def to_bytes(self) -> bytes:
        def tables() -> Iterator[tuple[str, pa.Table]]:
            yield "series", self.series
            for number, feed in enumerate(self.feeds):
                yield from ((f"keys {number}", feed.keys), (f"files {number}", feed.files))

        plans = _Plans(events=self.events, feeds=tuple(feed.plan for feed in self.feeds))
        return encode_tables(dict(tables()), plans.model_dump_json())

    @classmethod
    def from_bytes(cls, content: bytes, shelf: Shelf) -> Self:
        tables, text = decode_tables(content)
        plans = _Plans.model_validate_json(text)
        feeds = [FeedShare(plan, tables[f"keys {n}"], tables[f"files {n}"]) for n, plan in enumerate(plans.feeds)]
        return cls(tables["series"], plans.events, feeds, shelf)
