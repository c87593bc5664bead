"""Which source gives which column, and how a further source is joined to the first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.config.sections import Source
from forecasting.errors import DataRefused, suggest
from forecasting.ingest.feeds.layout import Batch, layout_of, long_batches, made_columns, plain_batches
from forecasting.ingest.formats.raw_file import refusing_damage
from forecasting.ingest.formats.table import Table, folded
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.text import Vocabulary, as_text
from forecasting.ingest.values.time_parts import part_named
from forecasting.pipeline import Pipeline

Tables = Callable[[], Iterator[Table]]
"""Opens a source's tables, one at a time."""


@dataclass(frozen=True)
class Feed:
    """A source's rows in time, and the roles of its columns."""

    source: Source
    position: int
    """Of its source: 0 for `source`, then those of `join`."""
    tables: Tables
    batches: Callable[[RepairLog], Iterator[tuple[Table, Batch]]]
    keys: tuple[str, ...]
    """The columns that are constant for a series."""
    covariates: tuple[str, ...]
    available_at: str | None
    target: str | None = None
    main: bool = False
    others: tuple[str, ...] = ()
    """Columns that the user's expectations see as they are written."""
    borrowed: dict[str, Source] = field(default_factory=dict)
    """The columns that rows take from a further source."""
    unused: tuple[str, ...] = ()
    """Columns without a role, which can still tell two files apart."""

    def source_of(self, column: str) -> Source:
        return self.borrowed.get(column, self.source)


class _Lookup:
    """Columns that rows of the main source take from the row of another with the same `keys`."""

    def __init__(self, tables: Tables, keys: Sequence[str], names: Sequence[str]) -> None:
        self.keys, self._vocabulary, self.matched = keys, Vocabulary(keys), False
        numbers, parts = [np.empty(0, np.int32)], {name: [pa.array([], pa.string())] for name in names}
        for table in tables():
            self.name = table.name
            with refusing_damage(table.name):
                for batch in plain_batches(table, [*keys, *names], RepairLog()):
                    numbers.append(self._vocabulary.number([batch[key] for key in keys], len(batch[keys[0]])))
                    for name in names:
                        parts[name].append(as_text(batch[name]))
        number = np.concatenate(numbers)
        _, first = np.unique(number, return_index=True)
        self._columns = {}
        for name in names:
            column = pa.concat_arrays(parts[name])
            self._columns[name] = column.take(first)
            differs = pc.not_equal(self._columns[name].take(number), column).to_numpy(zero_copy_only=False)
            if differs.any():
                key = self._vocabulary.frame().iloc[number[differs][0]].to_dict()
                raise DataRefused(f"{self.name} gives several values of '{name}' for {key}. Keep one row for each.")

    def columns_for(self, batch: Batch) -> Batch:
        numbers = self._vocabulary.number([batch[key] for key in self.keys], len(batch[self.keys[0]]), grow=False)
        self.matched |= bool((numbers >= 0).any())
        rows = pa.array(numbers, mask=numbers < 0)
        return {name: pa.DictionaryArray.from_arrays(rows, column) for name, column in self._columns.items()}


def plan_feeds(pipeline: Pipeline, sources: Sequence[Tables]) -> list[Feed]:
    """The main feed, then one for each further source that gives covariates in time.

    A column comes from the first source that has it. Covariates in time are joined by period and by the
    series columns that the source has; everything else row by row, on all the columns that are shared.
    """
    main, *further = (next(tables()) for tables in sources)
    made = made_columns(layout_of(main, pipeline), pipeline)
    target = None if pipeline.aggregate == "count" and not (made or main.has(pipeline.target)) else pipeline.target
    series = pipeline.labels
    covariates, mask = (*pipeline.known_ahead, *pipeline.past), pipeline.mask and pipeline.mask.column
    if pipeline.weight_column and pipeline.weight_column not in (*covariates, *pipeline.static):
        covariates += (pipeline.weight_column,)  # It is read as one, but no model is shown it.
    needed = [name for name in pipeline.columns if name == mask or name not in (pipeline.target, pipeline.available_at)]
    own = [name for name in needed if name in made or main.has(name)]
    lacking = [name for name in needed if name not in own]
    if pipeline.available_at and not any(table.has(pipeline.available_at) for table in (main, *further)):
        lacking.append(pipeline.available_at)
    feeds, lookups = [], []
    borrowed: dict[str, Source] = {}
    for position, (source, tables, table) in enumerate(zip(pipeline.join, sources[1:], further, strict=False), 1):
        given = [name for name in lacking if table.has(name)]
        no_keys = {folded(name) for name in (pipeline.target, pipeline.available_at or "", *covariates)}
        shared = [name for name in (*main.columns, *made[:1]) if table.has(name) and folded(name) not in no_keys]
        timed = tuple(name for name in given if name in covariates and table.has(*pipeline.time))
        if by_row := [name for name in given if name not in timed or name == mask]:
            if not shared:
                raise DataRefused(f"{table.name} shares no column with {main.name} to join on. Name them alike.")
            lookups.append(_Lookup(tables, shared, by_row))
            own += shared
            borrowed |= dict.fromkeys(by_row, source)
        if timed:
            keys = _series_keys(pipeline, [name for name in series if table.has(name)], shared)
            own += [name for name in keys if name not in series]
            series = tuple(dict.fromkeys((*series, *keys)))
            feeds.append(_timed(pipeline, position, tables, keys, timed, _if_in(table, pipeline.available_at)))
        lacking = [name for name in lacking if name not in given]
    if lacking:
        where = " or ".join(table.name for table in (main, *further))
        choices = [name for table in (main, *further) for name in table.columns]
        raise DataRefused(f"There is no column '{lacking[0]}' in {where}. {suggest(lacking[0], choices)}")

    available_at = _if_in(main, pipeline.available_at)
    own += filter(None, (target, available_at))
    here = tuple(name for name in covariates if not any(name in feed.covariates for feed in feeds))
    typed = {folded(name) for name in (*series, *here, pipeline.time_column, pipeline.target)}
    others = [name for name in main.columns if folded(name) not in typed] if pipeline.expectations and not made else []
    batches = partial(_main_batches, pipeline, sources[0], own, others, lookups)
    written = (*others, *here) if pipeline.expectations else ()
    used = set(map(folded, pipeline.columns))
    unused = () if made else tuple(name for name in main.columns if folded(name) not in used)
    first = Feed(
        pipeline.source, 0, sources[0], batches, series, here, available_at, target, True, written, borrowed, unused
    )
    return [first, *feeds]


def _main_batches(
    pipeline: Pipeline,
    tables: Tables,
    names: list[str],
    optional: list[str],
    lookups: list[_Lookup],
    repairs: RepairLog,
) -> Iterator[tuple[Table, Batch]]:
    for table in tables():
        present = dict.fromkeys((*names, *(name for name in optional if table.columns.count(name) == 1)))
        with refusing_damage(table.name):
            for batch in long_batches(table, pipeline, list(present), repairs):
                for lookup in lookups:
                    batch |= lookup.columns_for(batch)
                yield table, batch
    for lookup in (lookup for lookup in lookups if not lookup.matched):
        raise DataRefused(
            f"No row of {lookup.name} matches one of the first source in {', '.join(lookup.keys)}. "
            "Spell the values alike, and rename any column that should not be matched."
        )


def _if_in(table: Table, name: str | None) -> str | None:
    return name if name and table.has(name) else None


def _series_keys(pipeline: Pipeline, declared: list[str], shared: list[str]) -> tuple[str, ...]:
    """The id and static columns that a source has. Without any, the other shared columns, such as a region."""
    in_time = {folded(name) for name in pipeline.columns}
    return tuple(declared or (name for name in shared if folded(name) not in in_time and not part_named(name)))


def _timed(
    pipeline: Pipeline,
    position: int,
    tables: Tables,
    keys: tuple[str, ...],
    covariates: tuple[str, ...],
    available_at: str | None,
) -> Feed:
    names = [*keys, *pipeline.time, *covariates, *filter(None, [available_at])]

    def batches(repairs: RepairLog) -> Iterator[tuple[Table, Batch]]:
        for table in tables():
            with refusing_damage(table.name):
                yield from ((table, batch) for batch in plain_batches(table, names, repairs))

    return Feed(pipeline.join[position - 1], position, tables, batches, keys, covariates, available_at)
