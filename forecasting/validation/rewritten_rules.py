"""The gate's rules about history that has changed since the baseline: rescaled, moved in time, or in another column."""

import numpy as np
import pandas as pd

from forecasting.panel.missing import median_of
from forecasting.panel.panel import TARGET, Panel
from forecasting.validation.rule import Figure, Suite, few, figures_suite
from forecasting.validation.sample import RecentValues
from forecasting.validation.summary import named

RESTATED, RESTATED_COVARIATE = 1.15, 1.5
"""The factor by which most of a series' recent values may be revised. Covariates are often estimates at first."""
RESTATED_SHARE = 0.1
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

    def label(column: str) -> str:
        return target if column == TARGET else column

    restated, shifted, swapped = [], [], []
    for column, values in zip(then.columns.tolist(), then.values[:, rows_then][..., periods_then], strict=True):
        if column not in current or not values.size:
            continue
        factors, limit = (
            _factors(current[column][:, periods_now], values),
            RESTATED if column == TARGET else RESTATED_COVARIATE,
        )
        off = np.flatnonzero((factors > limit) | (factors < 1 / limit))
        if len(off) > few(int((~np.isnan(factors)).sum()), RESTATED_SHARE):
            restated += [(now.series[rows_now[row]], label(column), factors[row]) for row in off]
        if _share_found(values, current[column], periods_now) >= KEPT:
            continue
        shifts = sorted(range(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1), key=abs)
        if shift := next((n for n in shifts if _share_found(values, current[column], periods_now + n) > MOVED), 0):
            way = "later" if shift > 0 else "earlier"
            shifted.append(f"the values of '{label(column)}' are dated {abs(shift)} periods {way} than they were")
        swapped += [
            f"'{label(other)}' holds the values that '{label(column)}' had"
            for other in current
            if _share_found(values, current[other], periods_now) > MOVED
        ]
    figures = [
        Figure(
            "restated history",
            len(restated),
            0,
            "values that were accepted before have been multiplied, in a good share of the series",
            samples=named(pd.DataFrame(restated, columns=["series", "column", "factor"]).astype({"series": "str"})),
        ),
        Figure("shifted dates", len(shifted), 0, "; ".join(shifted)),
        Figure("swapped columns", len(swapped), 0, "; ".join(swapped)),
    ]
    return figures_suite("Values of the last accepted data", figures)


def _factors(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """(series,): the median of now over then, which late revisions of the last few periods do not move."""
    ratios = now / np.where(then == 0, np.nan, then)
    return np.where((~np.isnan(ratios)).sum(axis=1) >= _ENOUGH_VALUES, median_of(ratios), np.nan)


def _share_found(then: np.ndarray, now: np.ndarray, periods: np.ndarray) -> float:
    """The share of the values other than zero that `now` holds in `periods`. NaN if too few can be compared."""
    inside = (periods >= 0) & (periods < now.shape[1])
    then, now = then[:, inside], now[:, periods[inside]]
    compared = ~np.isnan(then + now) & (then != 0)
    return float((then == now)[compared].mean()) if compared.sum() >= _ENOUGH_VALUES else np.nan
