"""A source under `compare`: another system's forecasts, read as the data is, and placed on its series and periods."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import DataRefused
from forecasting.ingest.formats.deliveries import OpenTables
from forecasting.ingest.formats.table import Table
from forecasting.ingest.parsed.cache import ParseCache
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.parsed.open_feeds import OpenFeeds
from forecasting.ingest.repairs import count_set_aside
from forecasting.ingest.side.incumbent_columns import IncumbentColumns, find_columns
from forecasting.ingest.side.side_rows import MainData, nearest_label
from forecasting.ingest.values.text import from_cells
from forecasting.panel.calendar import NEVER, Calendar, to_index
from forecasting.panel.incumbent_forecasts import IncumbentForecasts
from forecasting.panel.schema import Schema, SourceFormat

logger = logging.getLogger(__name__)

MAX_INCUMBENT_ROWS = 20_000_000
_TIMES_TO_SHOW_A_FREQUENCY = 3


def _typed_rows(tables: Sequence[Table], columns: IncumbentColumns, main: MainData, folder: Path) -> FeedRows:
    """Dates that fit either order of day and month have that of the times beside them, or else that of the data."""
    reading = columns.reading
    dated = filter(None, (", ".join(reading.time), reading.available_at))
    orders = dict.fromkeys(dated, main.date_order) if main.date_order else {}
    known = Schema(sources=(SourceFormat(date_orders=orders),), calendar=main.calendar)
    return OpenFeeds.of(reading, [OpenTables(tables)], known, ParseCache.in_folder(folder)).parsers[0].rows()


def _frame_of(feed_rows: FeedRows) -> pd.DataFrame:
    """The rows that have a forecast: `series` as the vocabulary numbers them, `time`, `dated` and `forecast`."""
    if feed_rows.rows.sum() > MAX_INCUMBENT_ROWS:
        raise DataRefused(f"It has over {MAX_INCUMBENT_ROWS:,} rows. Keep only the forecasts of the backtest's times.")
    parts = [
        pd.DataFrame(
            {
                "series": batch["series"].to_numpy(),
                "time": batch["time"].to_numpy(),
                "dated": batch["available"].to_numpy() if "available" in batch.column_names else NEVER,
                "forecast": batch["target"].to_numpy(),
            }
        ).dropna(subset="forecast")
        for batch in feed_rows.as_delivered(["series", "time", "available", "target"])
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["series"], dtype=int)


def _unread_rows(feed_rows: FeedRows, forecasts: int) -> list[str]:
    """A note on the rows that were set aside. Where they are most, the source is misread rather than faulty."""
    if not (bad := count_set_aside(feed_rows.repairs.counts)):
        return []
    reason, _, row = feed_rows.repairs.examples.iloc[0]
    fault = f"{bad:,} of its rows cannot be read, such as this one ({reason.replace('_', ' ')}): {row}."
    if bad > forecasts:
        raise DataRefused(f"{fault} Mend them, or set 'forecast', 'decimal' or 'date_format' beside its 'uri'.")
    return [fault]


def _unknown_series(ids: pd.DataFrame, main: MainData) -> tuple[np.ndarray, list[str]]:
    """Which of the incumbent's series the data lacks, and a note on them. It may well forecast more series than we."""
    if ids.columns.empty:
        return np.zeros(len(ids), bool), []
    unknown = ~pd.MultiIndex.from_frame(ids).isin(pd.MultiIndex.from_frame(main.labels[ids.columns]))
    if not unknown.any():
        return unknown, []
    example = ids[unknown].iloc[0].to_dict()
    label = ", ".join(f"{column}={text}" for column, text in example.items())
    if unknown.all():
        raise DataRefused(
            f"None of its series is in the data, such as {label}. {nearest_label(example, main.labels)}"
            "Spell the ids as the data does."
        )
    return unknown, [f"{unknown.sum():,} of its {len(ids):,} series are not in the data, such as {label}."]


def _periods(times: np.ndarray, calendar: Calendar) -> np.ndarray:
    """The period of each forecast. One for a longer period must not be held against the first day in it."""
    codes, distinct = pd.factorize(times, sort=True)
    periods = calendar.periods(distinct, snap=True)
    if len(periods) >= _TIMES_TO_SHOW_A_FREQUENCY and (gap := np.diff(periods).min()) > 1:
        raise DataRefused(
            f"Its times are {gap} or more periods apart, so it seems to forecast longer periods than the pipeline's "
            f"{calendar.alias}. Give a forecast for each period."
        )
    return np.asarray(periods[codes])


def _refuse_other_weekdays(rows: pd.DataFrame, calendar: Calendar) -> None:
    """A Sunday may end the week that the data names by the Monday before, or start that of the Monday after."""
    if calendar.unit != "day" or calendar.shifts:
        return
    distinct = rows.drop_duplicates("time")
    theirs, ours = distinct["time"].to_numpy(), calendar.labels(distinct["period"].to_numpy())
    if len(off := np.flatnonzero(calendar.units(theirs) != calendar.units(ours))):
        given, nearest = to_index(np.array([theirs[off[0]], ours[off[0]]]), calendar.zone)
        raise DataRefused(
            f"It has a forecast for {given:%A %Y-%m-%d}, where the data has {nearest:%A %Y-%m-%d}, so it is not clear "
            "which period is meant. Date its periods as the data does."
        )


def _origins(dated: np.ndarray, columns: IncumbentColumns, calendar: Calendar) -> np.ndarray:
    """The label of the last period that each forecast had seen; NEVER if the source does not say."""
    if columns.reading.available_at is None:
        return dated
    if (dated == NEVER).any():
        raise DataRefused(f"Some of its forecasts have no '{columns.reading.available_at}'. Give each one, or none.")
    codes, distinct = pd.factorize(dated)
    periods = calendar.periods(distinct)
    if columns.made_at:
        periods -= calendar.bounds(periods)[1] > distinct
    return np.asarray(calendar.labels(periods)[codes])


def _without_duplicates(rows: pd.DataFrame, ids: pd.DataFrame, main: MainData) -> pd.DataFrame:
    """Equal rows count once. Of several forecasts that saw the same periods, the one made last stands."""
    rows = rows.drop_duplicates()
    if len(differing := rows[rows.duplicated(["series", "period", "dated"], keep=False)]):
        first, second = differing.sort_values(["series", "period", "dated"]).head(2).itertuples()
        label = ", ".join(f"{column}={text}" for column, text in ids.iloc[first.series].items()) or "the series"
        cure = "Keep one" + (", or name the column of their origins 'origin'" if first.dated == NEVER else "")
        if first.time != second.time:
            cure = f"Add them up to one for each period of {main.calendar.alias}"
        raise DataRefused(
            f"It has several forecasts for {label} at {to_index(np.array([first.time]), main.calendar.zone)[0]}: "
            f"{first.forecast:.12g} and {second.forecast:.12g}. {cure}."
        )
    return rows.sort_values("dated", kind="stable").drop_duplicates(["series", "period", "origin"], keep="last")


def _read(tables: Sequence[Table], name: str, main: MainData) -> IncumbentForecasts:
    columns = find_columns(tables[0], name, main.pipeline)
    with tempfile.TemporaryDirectory() as scratch:
        feed_rows = _typed_rows(tables, columns, main, Path(scratch))
        rows, ids = _frame_of(feed_rows), feed_rows.vocabulary.frame()
    notes = _unread_rows(feed_rows, len(rows))
    if rows.empty:
        return IncumbentForecasts.none()
    rows["series"], used = pd.factorize(rows["series"])
    ids = ids.iloc[used].reset_index(drop=True)
    unknown, about_unknown = _unknown_series(ids, main)
    rows = rows[~unknown[rows["series"]]]
    rows = rows.assign(
        period=_periods(rows["time"].to_numpy(), main.calendar),
        origin=_origins(rows["dated"].to_numpy(), columns, main.calendar),
    )
    rows = _without_duplicates(rows, ids, main)
    _refuse_other_weekdays(rows, main.calendar)
    codes, periods = pd.factorize(rows["period"].to_numpy())
    series = rows["series"].to_numpy(np.int32)
    return IncumbentForecasts(
        ids={column: pa.DictionaryArray.from_arrays(series, from_cells(ids[column])) for column in ids},
        time=main.calendar.labels(periods)[codes],
        origin=rows["origin"].to_numpy(),
        forecast=rows["forecast"].to_numpy(),
        notes=(*notes, *about_unknown),
    )


def read_incumbent(tables: Sequence[Table], name: str, main: MainData) -> pa.Table:
    """The `IncumbentForecasts` of the source `name`, as a table to store."""
    try:
        found = _read(tables, name, main) if tables else IncumbentForecasts.none()
    except DataRefused as refusal:
        # The readers speak of the first source, whose options are no cure here.
        cause = str(refusal).replace("nder 'source'", f"nder '{name}' in 'compare'")
        raise DataRefused(f"The forecasts of '{name}' under 'compare' cannot be used. {cause}") from None
    for note in found.notes:
        logger.warning("'%s' under 'compare': %s", name, note)
    return found.as_table()
