"""New values that are copies of earlier ones: a stuck feed, an old delivery under new dates, a second load."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from forecasting.panel.durations import ONE_DAY, periods_in, probation, usual_cycle
from forecasting.panel.missing import mean_of, median_of
from forecasting.panel.panel import Panel
from forecasting.validation.summary import ENOUGH

COPIED_SHARE = 0.9
"""A period is a copy if this share of the series with a value other than zero repeat it exactly."""
CHANCE, STUCK_CHANCE = 1e-7, 1e-3
"""Copies are a fault if they are less likely than this. Feeds stick far more often than they repeat older periods."""
_MOSTLY = 0.5
"""Where more of the rows than this have twins anyway, twins say nothing."""
_SHORT_RUN = 2
"""So many copies in a row may be a holiday on which the last value stands."""
_DAYS = 7
"""A copy is looked for one period back, and up to this many days back."""


class Copies(NamedTuple):
    periods: int
    lag: int
    excess: float
    """How unlikely it is, as a logarithm over that of the limit. Above 1, it is a fault."""


def find_repeat(sample: Panel) -> Copies:
    """The least likely run of copies that lasts up to the last period and is twice as long as the feed's usual ones."""
    day, window = periods_in(ONE_DAY, sample), 2 * probation(sample)
    lags = {1, usual_cycle(sample), *(day * days for days in range(1, _DAYS + 1))}
    repeats = [Copies(0, 1, 0.0)]
    for lag in sorted(lag for lag in lags if lag < sample.length / 2):
        now, then = sample.target[:, lag:], sample.target[:, :-lag]
        compared = ~np.isnan(now + then) & ((now != 0) | (then != 0))
        same = compared & (now == then)
        # Periods with nothing to compare, such as nights, neither add to a run nor end it.
        telling = np.flatnonzero(compared.any(axis=0))
        differs = same.sum(axis=0)[telling] < COPIED_SHARE * compared.sum(axis=0)[telling]
        if not differs.any() or differs[-1]:
            continue
        *earlier, run = np.diff(np.flatnonzero(np.append(differs, True))) - 1
        first = telling[-run]
        if run <= 2 * _usual_run(earlier) or first < now.shape[1] - window:
            continue
        evidence = same[:, first:].sum(axis=1) @ np.log(_chance_of_a_copy(now[:, :first], then[:, :first], window))
        repeats.append(Copies(int(run), lag, float(evidence / np.log(STUCK_CHANCE if lag == 1 else CHANCE))))
    return max(repeats, key=lambda repeat: repeat.excess)


def _usual_run(runs: list[int]) -> int:
    """The longest earlier run of copies. One or two long ones were faults themselves, and excuse no other."""
    longest, _, third = sorted([*runs, 0, 0, 0], reverse=True)[:3]
    return max(third, min(longest, _SHORT_RUN))


def _chance_of_a_copy(now: np.ndarray, then: np.ndarray, window: int) -> np.ndarray:
    """(series,): how likely a value is to equal the earlier one.

    That is the most of: how often it did, how often it did in the last `window`, and the finest difference between
    the series' values over their usual change.
    """
    changes = np.where((now != 0) | (then != 0), np.abs(now - then), np.nan)
    copies = np.where(np.isnan(changes), np.nan, changes == 0)
    gaps = np.diff(np.sort(now, axis=1), axis=1)
    finest = np.fmin.reduce(np.where(gaps > 0, gaps, np.nan), axis=1, initial=np.inf)
    usual = median_of(np.where(changes > 0, changes, np.nan)[:, -window:])
    chances = mean_of(copies, 1), mean_of(copies[:, -window:], 1), np.nan_to_num(finest / usual, nan=1)
    # A few values have shown too little.
    return np.where((~np.isnan(changes)).sum(axis=1) < ENOUGH, 1, np.fmax.reduce(chances).clip(max=1))


def find_double_load(periods: pd.DataFrame, trusted: Collection[str]) -> tuple[pd.Index, float]:
    """The least likely run of periods in which every row has a twin, and its excess as in `Copies`."""
    counts = periods.loc[periods["distinct_rows"] > 0, ["distinct_rows", "twinned_rows"]]
    doubled = counts["twinned_rows"] == counts["distinct_rows"]
    distinct, twinned = counts[~doubled].sum()
    rate = (twinned + 1) / (distinct + 2)
    # Whoever accepted a period has seen the doubled ones before it.
    if accepted := [time for time in map(pd.Timestamp, trusted) if time <= periods.index[-1]]:
        doubled &= counts.index > max(accepted)
    if rate >= _MOSTLY or not doubled.any():
        return counts.index[:0], 0.0
    runs = counts.loc[doubled, "distinct_rows"].groupby((~doubled).cumsum())
    longest = runs.get_group(runs.sum().idxmax())
    return longest.index, float(longest.sum() * np.log(rate) / np.log(CHANCE))
