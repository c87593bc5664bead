"""Which source gives which column, and how a further source is joined to the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from forecasting.config.sections import Source
from forecasting.config.targets import TARGET_COLUMN
from forecasting.errors import DataRefused, suggest
from forecasting.ingest.feeds.layout import Batch, layout_of, long_batches, made_columns, plain_batches
from forecasting.ingest.feeds.lookups import Lookup
from forecasting.ingest.formats.table import Table, folded
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.time_parts import part_named
from forecasting.pipeline import Pipeline

_HOW_TO_FETCH = {"uri", "query", "connection", "headers"}
"""The options of a source that change nothing in what its bytes say."""


class Tables(Protocol):
    """A source's tables."""

    @property
    def head(self) -> Table:
        """The first, for its name and its columns."""

    def tables(self) -> Iterator[Table]: ...


@dataclass(frozen=True)
class Feed:
    """A source's rows in time, and the roles of its columns."""

    pipeline: Pipeline
    source: Source
    position: int
    """Of its source: 0 for `source`, then those of `join`."""
    columns: tuple[str, ...]
    """Those that each of its files must have."""
    labels: tuple[str, ...]
    """The columns that are constant for a series."""
    covariates: tuple[str, ...]
    available_at: str | None
    targets: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """Columns that are read from the files that have them."""
    others: tuple[str, ...] = ()
    """Columns that the user's expectations see as they are written."""
    borrowed: dict[str, Source] = field(default_factory=dict)
    """The columns that come from a further source."""
    unused: tuple[str, ...] = ()
    """Columns without a role, which can still tell two files apart."""
    row_lookups: tuple[Lookup, ...] = ()
    label_lookups: tuple[Lookup, ...] = ()
    """These add labels to series, and need no row. So a new product in a catalogue has no file parsed again."""

    @property
    def main(self) -> bool:
        return self.position == 0

    @property
    def keys(self) -> tuple[str, ...]:
        """The labels that rows have."""
        return tuple(name for name in self.labels if not any(name in lookup.names for lookup in self.label_lookups))

    def source_of(self, column: str) -> Source:
        return self.borrowed.get(column, self.source)

    def batches(self, table: Table, repairs: RepairLog) -> Iterator[Batch]:
        if not self.main:
            return plain_batches(table, self.columns, repairs)
        present = dict.fromkeys((*self.columns, *(name for name in self.optional if table.columns.count(name) == 1)))
        return long_batches(table, self.pipeline, list(present), repairs)

    def reading(self) -> list[object]:
        """All in it that decides a file's typed rows, apart from the pipeline's own keys."""
        roles = self.columns, self.keys, self.covariates, self.available_at, self.targets, self.optional, self.others
        sources = {"": self.source} | self.borrowed
        options = {name: source.model_dump(exclude=_HOW_TO_FETCH) for name, source in sources.items()}
        return [self.position, roles, options, [lookup.content() for lookup in self.row_lookups]]


def plan_feeds(pipeline: Pipeline, sources: Sequence[Tables]) -> list[Feed]:
    """The main feed, then one for each further source that gives covariates in time.

    A column comes from the first source that has it. Covariates in time are joined by period and by the
    series columns that the source has; everything else row by row, on all the columns that are shared.
    """
    main, *further = (source.head for source in sources)
    made = made_columns(layout_of(main, pipeline), pipeline)
    targets = () if pipeline.aggregate == "count" and not (made or main.has(*pipeline.targets)) else pipeline.targets
    series = pipeline.labels
    covariates, mask = (*pipeline.known_ahead, *pipeline.past), pipeline.mask and pipeline.mask.column
    if pipeline.weight_column and pipeline.weight_column not in (*covariates, *pipeline.static):
        covariates += (pipeline.weight_column,)  # It is read as one, but no model is shown it.
    needed = [
        name for name in pipeline.columns if name == mask or name not in (*pipeline.targets, pipeline.available_at)
    ]
    own = [name for name in needed if name in made or main.has(name)]
    lacking = [name for name in needed if name not in own]
    if pipeline.available_at and not any(table.has(pipeline.available_at) for table in (main, *further)):
        lacking.append(pipeline.available_at)
    feeds, row_lookups, label_lookups = [], list[Lookup](), list[Lookup]()
    borrowed: dict[str, Source] = {}
    for position, (source, tables, table) in enumerate(zip(pipeline.join, sources[1:], further, strict=False), 1):
        given = [name for name in lacking if table.has(name)]
        no_keys = {folded(name) for name in (*pipeline.targets, pipeline.available_at or "", *covariates)}
        no_keys |= {TARGET_COLUMN} if pipeline.several_targets else set()
        shared = [name for name in (*main.columns, *made[:1]) if table.has(name) and folded(name) not in no_keys]
        timed = tuple(name for name in given if name in covariates and table.has(*pipeline.time))
        if by_row := [name for name in given if name not in timed or name == mask]:
            if not shared:
                raise DataRefused(f"{table.name} shares no column with {main.name} to join on. Name them alike.")
            lookup = Lookup(tables.tables(), shared, by_row)
            labels_only = set(by_row) <= set(pipeline.labels) - {*pipeline.id, *pipeline.time, *covariates, mask}
            by_series = set(map(folded, shared)) <= {folded(name) for name in pipeline.labels if name in own}
            (label_lookups if labels_only and by_series else row_lookups).append(lookup)
            own += shared
            borrowed |= dict.fromkeys(by_row, source)
        if timed:
            keys = _series_keys(pipeline, [name for name in pipeline.in_data(series) if table.has(name)], shared)
            own += [name for name in keys if name not in series]
            series = tuple(dict.fromkeys((*series, *keys)))
            available_at = _if_in(table, pipeline.available_at)
            columns = (*keys, *pipeline.time, *timed, *filter(None, [available_at]))
            feeds.append(Feed(pipeline, source, position, columns, keys, timed, available_at))
        lacking = [name for name in lacking if name not in given]
    if lacking:
        where = " or ".join(table.name for table in (main, *further))
        choices = [name for table in (main, *further) for name in table.columns]
        raise DataRefused(f"There is no column '{lacking[0]}' in {where}. {suggest(lacking[0], choices)}")

    available_at = _if_in(main, pipeline.available_at)
    own += filter(None, (*targets, available_at))
    here = tuple(name for name in covariates if not any(name in feed.covariates for feed in feeds))
    typed = {folded(name) for name in (*series, *here, pipeline.time_column, *pipeline.targets)}
    others = [name for name in main.columns if folded(name) not in typed] if pipeline.expectations and not made else []
    used = set(map(folded, pipeline.columns))
    first = Feed(
        pipeline,
        pipeline.source,
        position=0,
        columns=tuple(own),
        labels=series,
        covariates=here,
        available_at=available_at,
        targets=targets,
        optional=tuple(others),
        others=(*others, *here) if pipeline.expectations else (),
        borrowed=borrowed,
        unused=() if made else tuple(name for name in main.columns if folded(name) not in used),
        row_lookups=tuple(row_lookups),
        label_lookups=tuple(label_lookups),
    )
    return [first, *feeds]


def _if_in(table: Table, name: str | None) -> str | None:
    return name if name and table.has(name) else None


def _series_keys(pipeline: Pipeline, declared: list[str], shared: list[str]) -> tuple[str, ...]:
    """The id and static columns that a source has. Without any, the other shared columns, such as a region."""
    in_time = {folded(name) for name in pipeline.columns}
    return tuple(declared or (name for name in shared if folded(name) not in in_time and not part_named(name)))
