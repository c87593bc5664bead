"""The gate's rules about history that has changed since the baseline: rescaled, moved in time, or in another column."""

from itertools import combinations

import numpy as np
import pandas as pd

from forecasting.panel.missing import median_of
from forecasting.panel.panel import TARGET, Panel
from forecasting.validation.rule import Figure, Suite, few, figures_suite
from forecasting.validation.series_sample import RecentValues
from forecasting.validation.summary import named

RESTATED, RESTATED_COVARIATE = 1.15, 1.5
"""The factor by which most of a series' recent values may be revised. Covariates are often estimates at first."""
RESTATED_SHARE = 0.1
REPLANNED = 2.1
"""The factor by which all future values of a covariate may change alike. A sale at half price is within it."""
_ROUNDING = 0.02
KEPT, MOVED = 0.5, 0.9
"""Values have moved if under KEPT of them are where they were, and over MOVED are found in one other place."""
_LONGEST_SHIFT = 31
_ENOUGH_VALUES = 6


def rewritten_suite(sample: Panel, then: RecentValues, target: str) -> Suite:
    """The recent values of the baseline's sample against the same cells now."""
    now = RecentValues.of(sample, sample.length)
    _, rows_now, rows_then = np.intersect1d(now.series, then.series, return_indices=True)
    _, periods_now, periods_then = np.intersect1d(now.times, then.times, return_indices=True)
    current = dict(zip(now.columns.tolist(), now.values[:, rows_now], strict=True))
    earlier = dict(zip(then.columns.tolist(), then.values[:, rows_then][..., periods_then], strict=True))
    earlier = {column: values for column, values in earlier.items() if column in current and values.size}

    def label(column: str) -> str:
        return target if column == TARGET else column

    planned = then.times[periods_then] > then.origin
    restated, replanned, shifted, swapped = [], [], [], []
    for column, values in earlier.items():
        same_cells = current[column][:, periods_now]
        if factor := _common_factor(same_cells[:, planned], values[:, planned]):
            replanned.append(f"the future values of '{label(column)}' are all {factor} times what they were")
        # A swap in the new rows alone shows in the values that were announced for them.
        target_now, column_now = (current[name][:, periods_now[planned]] for name in (TARGET, column))
        if column != TARGET and _took_its_place(values[:, planned], target_now, column_now):
            swapped.append(f"'{target}' holds the values that were announced for '{column}'")
        factors = _factors(same_cells[:, ~planned], values[:, ~planned])
        limit = RESTATED if column == TARGET else RESTATED_COVARIATE
        off = np.flatnonzero((factors > limit) | (factors < 1 / limit))
        if len(off) > few(int((~np.isnan(factors)).sum()), RESTATED_SHARE):
            restated += [(now.series[rows_now[row]], label(column), factors[row]) for row in off]
        if _share_found(values, current[column], periods_now) >= KEPT:
            continue
        shifts = sorted(range(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1), key=abs)
        if shift := next((n for n in shifts if _share_found(values, current[column], periods_now + n) > MOVED), 0):
            way = "later" if shift > 0 else "earlier"
            shifted.append(f"the values of '{label(column)}' are dated {abs(shift)} periods {way} than they were")
    for one, other in combinations(earlier, 2):
        cells = earlier[one], earlier[other], current[one][:, periods_now], current[other][:, periods_now]
        if any(_are_swapped(*(values[:, part] for values in cells)) for part in (planned, ~planned)):
            swapped.append(f"'{label(other)}' holds the values that '{label(one)}' had, and the other way round")
    figures = [
        Figure(
            "restated history",
            len(restated),
            0,
            "values that were accepted before have been multiplied, in a good share of the series",
            samples=named(pd.DataFrame(restated, columns=["series", "column", "factor"]).astype({"series": "str"})),
        ),
        Figure("restated future", len(replanned), 0, "; ".join(replanned)),
        Figure("shifted dates", len(shifted), 0, "; ".join(shifted)),
        Figure("swapped columns", len(swapped), 0, "; ".join(swapped)),
    ]
    return figures_suite("Values of the last accepted data", figures)


def _factors(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """(series,): the median of now over then, which late revisions of the last few periods do not move."""
    ratios = now / np.where(then == 0, np.nan, then)
    return np.where((~np.isnan(ratios)).sum(axis=1) >= _ENOUGH_VALUES, median_of(ratios), np.nan)


def _common_factor(now: np.ndarray, then: np.ndarray) -> str | None:
    """In words, the one factor beyond REPLANNED by which nearly all values have changed, as with a new unit."""
    known = ~np.isnan(now + then)
    now, then = now[known], then[known]
    ratios = now[then != 0] / then[then != 0]
    # One value that gives way to another, as when a flag is cleared, is a change of plan.
    if len(ratios) < _ENOUGH_VALUES or len(np.unique(then[then != 0])) < 2:
        return None
    factor = np.median(ratios)
    if 1 / REPLANNED <= factor <= REPLANNED or np.isclose(ratios, factor, _ROUNDING, 0).mean() <= MOVED:
        return None
    # So is a campaign that is called off.
    return f"{factor:.3g}" if factor or len(ratios) > MOVED * len(then) else None


def _took_its_place(announced: np.ndarray, target: np.ndarray, covariate: np.ndarray) -> bool:
    """Whether the target has the announced values nearly wherever the covariate has others."""
    changed = ~np.isnan(announced + target + covariate) & (covariate != announced)
    if changed.sum() < _ENOUGH_VALUES or (target == announced)[changed].mean() <= MOVED:
        return False
    # Zero sales equal an announced zero by chance, as when a promotion is added. So a flag must have ceased to be one.
    if set(np.unique(announced[~np.isnan(announced)])) == {0, 1}:
        return bool((covariate[changed] > 1).any())
    return bool(np.count_nonzero(announced[changed]) >= _ENOUGH_VALUES)


def _are_swapped(one: np.ndarray, other: np.ndarray, one_now: np.ndarray, other_now: np.ndarray) -> bool:
    """Whether two columns have changed places in nearly all the cells in which they differed."""
    differed = ~np.isnan(one + other + one_now + other_now) & (one != other)
    return differed.sum() >= _ENOUGH_VALUES and ((one_now == other) & (other_now == one))[differed].mean() > MOVED


def _share_found(then: np.ndarray, now: np.ndarray, periods: np.ndarray) -> float:
    """The share of the values other than zero that `now` holds in `periods`. NaN if too few can be compared."""
    inside = (periods >= 0) & (periods < now.shape[1])
    then, now = then[:, inside], now[:, periods[inside]]
    compared = ~np.isnan(then + now) & (then != 0)
    return float((then == now)[compared].mean()) if compared.sum() >= _ENOUGH_VALUES else np.nan
