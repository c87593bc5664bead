"""Roles for the columns of a table that has a row for each time."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from forecasting.ingest.formats.table import Table
from forecasting.ingest.propose.proposal import Proposal
from forecasting.ingest.propose.roles import (
    adds_up,
    id_columns,
    is_code,
    named_target,
    repeats,
    repeats_the_time,
    time_columns,
)
from forecasting.ingest.propose.sample import times_of
from forecasting.ingest.propose.timing import propose_timing, regular_calendar
from forecasting.ingest.values.numbers import Numbers, read_whole_column
from forecasting.ingest.values.text import from_cells
from forecasting.ingest.values.times import are_times
from forecasting.panel.calendar import NEVER
from forecasting.pipeline import MAX_HORIZON, OUTPUT_COLUMNS

_SENTINELS = (-99, -999, -9999, -99.9, -99.99, -999.9, -9999.9)
_SENTINEL_DISTANCE = 20
"""A sentinel lies at least this far below every other value."""
_MAX_COVARIATES = 20
"""For each role."""
_STEADY_SHARE = 0.6
"""Events seldom come in the same number in this share of the periods."""
_STRAY_REPEATS = 1e-4
"""A second row in so small a share of the periods is a reading that was sent twice, and no further series."""


def propose_long(text: pd.DataFrame, table: Table, folders: Sequence[str], proposal: Proposal) -> None:
    """`folders` are path columns that vary between files, of which `text` may show one value only."""
    time = time_columns(text, table.name)
    zone = "CET" if re.search(r"\bCES?T\b", time[0]) else None
    times = times_of(text[time], zone)
    if zone and (times != times_of(text[time])).any():
        proposal.keys["timezone"] = zone
    elif zone:
        proposal.remark(time, "The times in {} are taken as they are. To follow the clock changes, set timezone: CET.")
    proposal.remark(
        text[time[0]][times == NEVER].drop_duplicates().tolist()[:3],
        "Rows without a time, and those that sum up shorter periods, are passed over, such as {}.",
    )
    text, times = text[times != NEVER].drop(columns=time), times[times != NEVER]
    measures, labels = _measures_and_labels(text, times, table, proposal)
    named = named_target(list(measures))
    ids = _ids(text, times, labels, [name for name in measures if name != named and len(measures) > 1])
    ids += [name for name in folders if name in text and name not in ids and text[name].nunique() == 1]
    measures = {name: values for name, values in measures.items() if name not in ids}
    series = text.groupby(ids).ngroup().to_numpy() if ids else np.zeros(len(text), int)
    varying = [name for name, values in measures.items() if np.nanmin(values) < np.nanmax(values)]
    target = named or next(iter(varying or measures), None)
    proposal.keys |= {"id": ids, "time": time, "target": target}
    others = [name for name in text if name in (*measures, *labels) and name not in (target, *ids)]

    if target is None:
        proposal.keys |= propose_timing(times, series, several=True).keys | {"aggregate": "count"}
        proposal.remark(["count"], "No column holds a measure, so the target is the {} of the rows in each period.")
        proposal.remark(others, "Not used: {}.")
    elif len(measures) > 1 and not (named or labels or ids or repeats(series, times)):
        timing = propose_timing(times, series)
        proposal.keys |= {"id": ["series"], "target": "value", "layout": "series_in_columns"} | timing.keys
        proposal.keys |= {} if timing.regular else {"aggregate": "mean"}
        proposal.keys["missing_values"] = _sentinels(np.concatenate(list(measures.values())))
        proposal.remark(list(measures), "Each of {} is a series. To forecast one, name it as 'target' instead.")
    else:
        if len(measures) > 1 and target.lower() not in ("y", "target"):
            proposal.remark([target], f"The target {{}} is a guess from its {'name' if named else 'place'}.")
        rows = pd.DataFrame({"series": series, "time": times, "value": measures[target]})
        _propose_around(target, rows, text[others], list(measures), proposal)


def _measures_and_labels(
    text: pd.DataFrame, times: np.ndarray, table: Table, proposal: Proposal
) -> tuple[dict[str, np.ndarray], list[str]]:
    measures, labels, empty, dated = {}, [], [], []
    for name in text:
        reader = Numbers(name, may_be_text=True)
        values = reader.read(from_cells(text[name]), table.decimal_commas)[0]
        if reader.holds_text:  # In a target, a number with a flag is a number all the same.
            as_target = Numbers(name, decimal="," if table.decimal_commas else ".")
            numbers, unreadable = read_whole_column(as_target, from_cells(text[name]))
            if unreadable.mean() < 0.05 and np.isfinite(numbers).any() and named_target([name]):
                reader, values = as_target, numbers
        if not (text[name] != "").any():
            empty.append(name)
        elif repeats_the_time(text[name], times):
            dated.append(name)
        elif not (reader.holds_text or is_code(name) or name in table.from_path or np.isnan(values).all()):
            measures[name] = values
        elif is_code(name) or not are_times(text[name].iloc[:20].tolist()).all():
            labels.append(name)
        else:
            dated.append(name)
    proposal.remark(empty, "Left out for want of values: {}.")
    proposal.remark(dated, "Left out as further times, or parts of the time: {}.")
    return measures, labels


def _ids(text: pd.DataFrame, times: np.ndarray, labels: list[str], measures: list[str]) -> list[str]:
    """Labels; and numbers too, if with them every row has a series and a time of its own."""
    ids = id_columns(text[labels], times)
    if not ids and regular_calendar(times, several=True) is None:
        # Moments seldom coincide, so they cannot show which column names the series.
        return [name for name in labels if 1 < text[name].nunique() <= len(text) / 10][:1]

    def are_enough(names: list[str]) -> bool:
        return not repeats(text.groupby(names).ngroup().to_numpy() if names else np.zeros(len(text)), times)

    if are_enough(ids):
        return ids
    whole = [name for name in measures if text[name].str.isdigit().all()]
    with_numbers = id_columns(text[[*labels, *whole]], times)
    return with_numbers if are_enough(with_numbers) else ids


def _sentinels(values: np.ndarray) -> list[float]:
    lowest = np.nanmin(values, where=~np.isin(values, _SENTINELS), initial=0)
    return [value for value in _SENTINELS if value < lowest - _SENTINEL_DISTANCE and value in values]


def _propose_around(
    target: str, rows: pd.DataFrame, others: pd.DataFrame, numeric: list[str], proposal: Proposal
) -> None:
    """What follows from the target's `rows`: the timing, how to combine rows, and the roles of the `others`."""
    sentinels = _sentinels(rows["value"].to_numpy())
    valued = rows[rows["value"].notna() & ~rows["value"].isin(sentinels)]
    per_period = valued.drop_duplicates().groupby(["series", "time"]).size()
    timing = propose_timing(valued["time"].to_numpy(), valued["series"].to_numpy(), several=per_period.max() > 1)
    proposal.keys |= timing.keys | {"missing_values": sentinels}
    proposal.remark(list(map(str, sentinels)), "{} is taken to stand for no value.")
    if timing.regular and per_period.max() == 1:
        ahead = (rows["time"] > valued["time"].max()).to_numpy()
        _covariates(others, rows["series"].to_numpy(), ahead, numeric, len(per_period) == len(valued), proposal)
        if proposal.keys["future"]:  # Their rows say how far the user wants to look.
            proposal.keys["horizon"] = min(rows["time"][ahead].nunique(), MAX_HORIZON)
        return
    # Sales come a few on one day and many on the next. As many rows every time are series that nothing tells apart.
    counts = per_period.value_counts(normalize=True)
    are_events = adds_up(target) and counts.iloc[0] < _STEADY_SHARE
    conflict = f"In {(per_period > 1).sum():,} of {len(per_period):,} periods, rows of one series differ in {{}}."
    if are_events or not timing.regular:
        proposal.keys["aggregate"] = "sum" if adds_up(target) else "mean"
        kind = "an event, and a period's are added up" if adds_up(target) else "a reading, and a period's are averaged"
        proposal.remark([target], f"Each row's {{}} is taken for {kind}. If that is wrong, change 'aggregate'.")
    elif (per_period > 1).mean() <= _STRAY_REPEATS:
        proposal.keys["aggregate"] = "mean"
        proposal.remark([target], f"{conflict} They are averaged. To refuse them, remove 'aggregate'.")
    else:
        cure = "add to 'id' what tells them apart, or set 'aggregate' to sum, mean or last"
        proposal.remark([target], f"{conflict} A run refuses them until you {cure}.")
    clashing = [name for name in others if name.casefold() in OUTPUT_COLUMNS]
    proposal.remark(clashing, "To be an id, {} needs another name, since forecasts have such a column.")
    proposal.remark(list(others), "Not used, as a period has several rows: {}.")


def _covariates(
    text: pd.DataFrame, series: np.ndarray, ahead: np.ndarray, numeric: list[str], single: bool, proposal: Proposal
) -> None:
    """Columns that change are left out unless each row is `single`, since repeated rows may differ in them."""
    constant = [name for name in text if text[name].groupby(series).nunique().max() == 1]
    changing = [name for name in text if single and name not in constant]
    future = [name for name in changing if (text[name][ahead] != "").any()]
    roles = {
        "static": [name for name in constant if 1 < text[name].nunique() <= series.max()],
        "future": future,
        "past": [name for name in changing if name in numeric and name not in future],
    }
    proposal.keys |= {role: names[:_MAX_COVARIATES] for role, names in roles.items()}
    proposal.remark(
        proposal.keys["past"],
        "Under 'past' only for want of future rows: {}. What is known ahead, such as a price or a promotion, helps "
        "far more under 'future'. That needs rows for the periods ahead, with an empty target.",
    )
    unused = [name for name in text if not any(name in names for names in roles.values())]
    left_out = {
        "as they are the same in all rows": [name for name in unused if text[name].nunique() == 1],
        "as each series has its own value": [name for name in unused if name in constant and text[name].nunique() > 1],
        "as they hold text and have no future rows": [name for name in unused if name in changing],
        "as repeated rows may differ in them": [name for name in unused if name not in (*constant, *changing)],
    } | {f"to keep '{role}' short": names[_MAX_COVARIATES:] for role, names in roles.items()}
    for reason, names in left_out.items():
        proposal.remark(names, f"Left out, {reason}: {{}}.")
