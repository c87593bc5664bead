"""Gives a shard's panel what the pipeline declares about its dates: holidays, events, closures and exclusions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from forecasting.config.special_days import CountryColumn, known_place
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE
from forecasting.ingest.shards.feed_cells import FeedCells
from forecasting.panel.calendar import DAY, to_utc
from forecasting.panel.event_list import EventList
from forecasting.panel.grid import Grid
from forecasting.panel.panel import CLOSED, EXCLUDED, Panel
from forecasting.panel.public_holidays import holidays_in
from forecasting.panel.spans import Bounds, spans_of
from forecasting.pipeline import HOLIDAYS, Pipeline


def places_of(pipeline: Pipeline, labels: pd.DataFrame) -> np.ndarray | None:
    """(series,): the countries whose holidays each keeps. An empty cell means none."""
    if not isinstance(pipeline.holidays, CountryColumn):
        places = (pipeline.holidays,) if isinstance(pipeline.holidays, str) else pipeline.holidays
        return np.full(len(labels), ",".join(places)) if places else None
    codes, written = pd.factorize(labels[pipeline.holidays.column])
    try:
        return np.array([text and known_place(text) for text in written], str)[codes]
    except ValueError as error:
        raise DataRefused(f"The column '{pipeline.holidays.column}' for 'holidays' holds an {error}") from None


def _closures(name: str, feed: FeedCells, bounds: Bounds) -> np.ndarray:
    """A period that holds several rows is closed only if all are. A missing flag means open."""
    if name in feed.grid.categorical:
        raise DataRefused(f"The column '{name}' for 'closed' holds text. Write 1 or true where a series is closed.")
    closed = np.abs(feed.covariate(name)[0]) >= 1
    if feed.keys is not None and "time" in feed.rows and feed.grid.listings.get(name) == "events":
        # A list of closed days has no rows for the open ones, so it must name every day of a week or a month.
        days_listed = feed.cells(name, feed.rows[COVARIATE + name], "sum")[0]
        closed &= days_listed >= np.round((bounds[1] - bounds[0]) / DAY)
    edges = np.diff(closed.astype(np.int8), prepend=0, append=0)
    (series, first), (_, after) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    return spans_of(series, bounds[0][first], bounds[1][after - 1])


def excluded_times(pipeline: Pipeline) -> tuple[np.ndarray, np.ndarray]:
    """When each excluded stretch starts, and when it is over. It includes its last day, or its last moment."""
    starts, lasts = np.array(pipeline.exclude, "M8[us]").reshape(-1, 2).astype(np.int64).T
    stops = lasts + np.where(lasts % DAY == 0, DAY, 1)
    return to_utc(starts, pipeline.timezone), to_utc(stops, pipeline.timezone)


def _masked(panel: Panel) -> Panel:
    """Closed and excluded periods are masked, so that no check sees their values, or misses them.

    One without a value counts as reported too, if the series was still reporting just before.
    """
    hidden, reported = panel.during(CLOSED, EXCLUDED)[:, : panel.length], panel.reported()
    last_shown = np.maximum.accumulate(np.where(hidden & ~reported, 0, np.arange(panel.length)), axis=1)
    hidden &= np.take_along_axis(reported, last_shown, axis=1)
    masked = np.where(hidden, np.nan_to_num(panel.target), np.nan if panel.masked is None else panel.masked)
    return replace(panel, target=np.where(hidden, np.nan, panel.target), masked=masked)


def with_declared_days(
    panel: Panel, pipeline: Pipeline, grid: Grid, feeds: list[FeedCells], labels: pd.DataFrame, events: EventList
) -> Panel:
    """`labels` are the series' id and static columns as text."""
    future, spans = dict(panel.future), events.spans(labels)
    if (places := places_of(pipeline, labels)) is not None:
        distinct, place_of = np.unique(places, return_inverse=True)
        future[HOLIDAYS] = np.stack([holidays_in(str(place), grid, len(panel.times)) for place in distinct])[place_of]
    if pipeline.closed:
        feed = next(feed for feed in feeds if COVARIATE + pipeline.closed in feed.rows)
        spans[CLOSED] = _closures(pipeline.closed, feed, panel.bounds)
    if pipeline.exclude:
        series = np.arange(panel.series).repeat(len(pipeline.exclude))
        spans[EXCLUDED] = spans_of(series, *(np.tile(times, panel.series) for times in excluded_times(pipeline)))
    panel = replace(panel, future=future, places=places, spans=spans, event_list=events)
    return _masked(panel) if pipeline.closed or pipeline.exclude else panel
