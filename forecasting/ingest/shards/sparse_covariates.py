"""What a covariate is in the periods for which it has no row: a calendar lists events, and a price list changes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.shards.placement import TimeRange, is_dated_by_day
from forecasting.ingest.values.numbers import code_of
from forecasting.panel.calendar import DAY, to_wall
from forecasting.panel.grid import Listing
from forecasting.pipeline import Pipeline

_SAMPLE_ROWS = 500_000
_NEARLY_ALL, _MOST, _SOME = 0.9, 0.8, 0.2
_DENSE_GAP, _READINGS_GAP = 2, 6
"""The mean distance between rows, in periods, up to which a source just has gaps: always, and if its values vary."""
_NAMES_OF_A_CALENDAR = 4
"""Text with this many values names events rather than states."""
_EVENT_WORDS = re.compile(r"(?i)promo|event|holiday|campaign|discount|festiv|feiertag|aktion")
_WORDS_FOR_NO_EVENT = ("", "0", "no", "none", "normal", "regular", "off")
_NO_EVENT = [code_of(case(word)) for word in _WORDS_FOR_NO_EVENT for case in (str.lower, str.title, str.upper)]


def find_listings(
    pipeline: Pipeline, feeds: Sequence[FeedRows], window: TimeRange, known: dict[str, Listing]
) -> dict[str, Listing]:
    """The covariates that list only events or changes: as declared, else as `known`, else as their rows show."""
    listings: dict[str, Listing] = {}
    for feed_rows in feeds:
        feed = feed_rows.feed
        if feed.source.lists:
            listings |= dict.fromkeys(feed.covariates, feed.source.lists)
            continue
        listings |= {name: known[name] for name in feed.covariates if name in known}
        if names := [name for name in feed.covariates if name not in known]:
            listings |= (
                _mostly_blank_flags(feed_rows, names) if feed.main else _of_a_join(pipeline, feed_rows, names, window)
            )
    return listings


def _mostly_blank_flags(feed_rows: FeedRows, names: list[str]) -> dict[str, Listing]:
    """The columns of the first source that hold a 1 in some rows, and nothing in most."""
    ones = dict.fromkeys(names, 0)
    for batch in feed_rows.batches([COVARIATE + name for name in names]):
        for name in list(ones):
            values = batch[COVARIATE + name].to_numpy()
            ones[name] += int(np.count_nonzero(values == 1))
            if ((values != 1) & ~np.isnan(values)).any():
                del ones[name]
        if not ones:
            break
    return {name: "events" for name, count in ones.items() if 0 < count < feed_rows.rows.sum() / 2}


def _of_a_join(pipeline: Pipeline, feed_rows: FeedRows, names: list[str], window: TimeRange) -> dict[str, Listing]:
    rows, length = _sample(feed_rows, names, window)
    listed = rows[rows["slot"].between(0, length - 1)]

    def has_gaps(name: str) -> bool:
        return bool(listed[name].count() < _NEARLY_ALL * length * rows["key"].nunique())

    columns = {name: COVARIATE + name for name in names if rows[COVARIATE + name].count()}
    flags = [column for column in columns.values() if rows[column].dropna().isin((0, 1)).all()]
    # A list of changes must also say when a promotion is over.
    if flags and rows[flags].eq(1).any(axis=1).all() and has_gaps(flags[0]):
        return dict.fromkeys(names, "events")
    found: dict[str, Listing | None] = {}
    for name, column in columns.items():
        given = rows[["key", "slot", column]].dropna().rename(columns={column: "value"})
        text = name in feed_rows.categorical
        always_on = not given["value"].isin(_NO_EVENT if text else [0]).any()
        named = always_on and _EVENT_WORDS.search(name) is not None
        if has_gaps(column) and (given["value"].eq(1).all() or (text and named)):
            found[name] = "events"
        elif (listing := _by_spacing(name, given, text, always_on, named)) == "events" or name in pipeline.known_ahead:
            found[name] = listing
    return {name: listing for name, listing in found.items() if listing}


def _sample(feed_rows: FeedRows, names: list[str], window: TimeRange) -> tuple[pd.DataFrame, int]:
    """All rows of some of the keys, one for each `key` and `slot`; and the slots in the history.

    A slot is a period, or a day if the source names days, counted from the start of the history.
    """
    stride = max(int(feed_rows.rows.sum()) // _SAMPLE_ROWS, 1)
    calendar, by_day = window.calendar, is_dated_by_day(feed_rows, window)

    def slots(times: np.ndarray) -> np.ndarray:
        return to_wall(times, calendar.zone) // DAY if by_day else calendar.periods(times, snap=True)

    first, last = slots(calendar.labels(window.first + np.array([0, window.length - 1])))
    parts = [pd.DataFrame(columns=["key", "slot", *(COVARIATE + name for name in names)], dtype=float)]
    for batch in feed_rows.batches(["series", "time", *(COVARIATE + name for name in names)]):
        batch = batch.filter(batch["series"].to_numpy() % stride == 0)
        slot = slots(batch["time"].to_numpy()) - first
        values = {COVARIATE + name: batch[COVARIATE + name].to_numpy() for name in names}
        parts.append(pd.DataFrame({"key": batch["series"].to_numpy(), "slot": slot} | values))
    return pd.concat(parts).groupby(["key", "slot"], as_index=False).max(), int(last - first + 1)


def _by_spacing(name: str, rows: pd.DataFrame, text: bool, always_on: bool, named: bool) -> Listing | None:
    """How a column's rows follow each other. None for readings that have gaps, or that come at a slower pace.

    A column is `always_on` if no value says that nothing is going on, and `named` if it is also called like an event.
    """
    steps = rows.groupby("key")[["slot", "value"]].diff().dropna()
    gaps, repeats, adjacent = steps["slot"], steps["value"] == 0, steps["slot"] == 1
    if len(gaps) and gaps.mean() <= _DENSE_GAP:
        return None
    regular = len(gaps) > 2 and ((gaps / gaps.median() - 1).abs() <= _SOME).mean() >= _NEARLY_ALL and gaps.median() > 1
    in_runs = adjacent.mean() > _SOME and repeats[adjacent].mean() >= _MOST
    from_the_start = (rows.groupby("key")["slot"].min() <= 0).mean() > 0.5
    kinds = rows["value"].nunique()
    if (
        text
        and always_on
        and (in_runs or (len(gaps) and kinds == 1) or (kinds >= _NAMES_OF_A_CALENDAR and not from_the_start))
    ):
        return "events"
    if not named and ((regular and from_the_start) or (gaps.mean() < _READINGS_GAP and not in_runs)):
        return None
    if text or named:
        doubtful = always_on
    elif rows["value"].isin((0, 1)).all():
        doubtful = bool(repeats.mean() > _SOME)
    else:
        doubtful = always_on and (in_runs or (repeats.mean() > _SOME and not from_the_start))
    if doubtful:
        raise DataRefused(
            f"The source of '{name}' has rows for only some periods, and does not show what holds in the others. Under "
            "its entry in 'join', set 'lists: events' if nothing happens in them, or 'lists: changes' if each value "
            "stands until the next."
        )
    return None if regular else "changes"
