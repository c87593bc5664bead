"""Whether one file gives other values for the facts of another, as an export that was rounded or revalued does.

Such files have few rows in common, or none. Two tills have few too, so it takes a likeness that tills do not have.
"""

import numpy as np
import pandas as pd

from forecasting.ingest.shards.likeness import between, fingerprints

_FEWEST_CHANGES, _FEWEST_EVENTS = 12, 20
_SAME_TIMES = 0.9
"""The share of its irregular times that a file must have in common with the other."""
_LARGEST_FACTOR = 1.3
"""A tax or a rate of exchange moves all values by up to this. Files further apart are of different things."""
_CLOSENESS = 0.1
"""Restated totals differ by less than this share of what they change from period to period."""
_LONGEST_SEASON = 24
_CELLS = 20_000
"""So many totals are enough for a median."""


def is_restatement(one: np.ndarray, other: np.ndarray) -> bool:
    """Compare two files, each a ROW array in the order of time, in the periods that both span."""
    first, last = max(one["period"][0], other["period"][0]), min(one["period"][-1], other["period"][-1])
    ours, theirs = between(one, "period", first, last), between(other, "period", first, last)
    if min(len(ours), len(theirs)) <= _FEWEST_CHANGES:
        return False
    return _same_events(ours, theirs) or (first < last and _same_totals(ours, theirs))


def _same_events(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether the rows come at the same times, although those follow no timetable."""
    fewer, more = sorted((ours, theirs), key=len)
    gaps = np.diff(fewer["time"])
    gaps = gaps[gaps > 0]
    if len(gaps) < _FEWEST_EVENTS:
        return False
    # On a timetable, or where events fill every tick of the clock, a few lengths make up most gaps.
    _, counts = np.unique(gaps, return_counts=True)
    if np.sort(counts)[-3:].sum() > len(gaps) / 3:
        return False
    events, others = (fingerprints(rows["series"], rows["time"]) for rows in (fewer, more))
    return bool(np.isin(events, others).mean() >= _SAME_TIMES)


def _same_totals(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether the files' totals by series and period are far closer to each other than to those of other periods."""
    our_totals, their_totals = (
        pd.Series(rows["value"]).groupby([rows["series"], rows["period"]]).sum() for rows in (ours, theirs)
    )
    if len(our_totals) < len(ours) and len(their_totals) < len(theirs):
        return False  # Both hold events, and random halves of very many events have close totals too.
    both = pd.concat([our_totals, their_totals], axis=1, join="inner")
    both = both[(both != 0).any(axis=1)].iloc[:_CELLS]
    series, (totals, restated) = both.index.get_level_values(0).to_numpy(), both.to_numpy().T
    if not totals.any():
        return False
    factor = np.median(restated[totals != 0] / totals[totals != 0])
    if not 1 / _LARGEST_FACTOR <= factor <= _LARGEST_FACTOR:
        return False
    # Any two files share the seasons, so the change is taken over the lag at which it is smallest.
    changes = [
        np.abs(totals[lag:] - totals[:-lag])[series[lag:] == series[:-lag]] for lag in range(1, _LONGEST_SEASON + 1)
    ]
    change = min((np.median(found) for found in changes if len(found) >= _FEWEST_CHANGES), default=0)
    # In small counts, half of the totals may be equal by chance.
    return bool(np.quantile(np.abs(restated - factor * totals), 0.75) < _CLOSENESS * change)
