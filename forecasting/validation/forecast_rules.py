"""The rules that a forecast must pass before it is published."""

from datetime import timedelta

import numpy as np
import pandas as pd

from forecasting.forecaster.rows import statuses
from forecasting.forecaster.suspects import Screened
from forecasting.models.contract import Forecast
from forecasting.panel.durations import a_year_before, period_length, periods_in, usual_cycle
from forecasting.panel.excused import excused_periods
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import CLOSED, Panel, series_names
from forecasting.pipeline import Pipeline
from forecasting.validation.rule import Rule, Suite, between, few

FAR_SHARE, FAILED_SHARE = 0.05, 0.2
"""The shares of the series whose forecast may be far from their history, and come from a fallback."""
FAR_SPREADS = 3
"""A step is far if it leaves the range of the last _RANGE_PERIODS by this many times the range's width."""
LEAP, COLLAPSE = 2, 3
"""A forecast is also far if its mean is this many times above or below every recent level, and last year's."""
_RANGE_PERIODS = 400
_NARROWEST_RANGE = 0.25
"""As a share of the level, so that a nearly constant series has some room."""
_RECENT, _RECENT_PERIODS = timedelta(days=63), 13
"""Recent levels are those of this span, which holds two ends of a month, and of this many periods at least."""
_ENOUGH_TO_JUDGE = 8


def forecast_suite(summary: pd.DataFrame) -> Suite:
    """The rules for a forecast, on one row per series.

    The counts `missing_steps`, `not_finite`, `crossed` and `out_of_bounds` must be 0; a few series may
    be `far` from their recent history or have `failed`.
    """
    total = len(summary)
    limits = {
        "missing_steps": (0, "steps are missing"),
        "not_finite": (0, "values are not finite"),
        "crossed": (0, "quantiles cross"),
        "out_of_bounds": (0, "values lie outside the bounds"),
        "far": (few(total, FAR_SHARE), "too many forecasts collapse, leap or lie far from their recent history"),
        "failed": (max(few(total, FAILED_SHARE), int(total > 1)), "the model failed for too many series"),
    }
    table = summary[["series", *limits]].astype(dict.fromkeys(limits, "int64")).reset_index(drop=True)
    rules = [Rule("series", "expect_table_row_count_to_be_between", {"min_value": 1}, "there is nothing to publish")]
    for column, (allowed, fault) in limits.items():
        arguments = between(column, 0, 0, allowed, total)
        at_fault = table.loc[table[column] != 0, ["series", column]]
        rules.append(Rule(column, "expect_column_values_to_be_between", arguments, fault, samples=at_fault))
    return Suite("Forecast", table, rules, "series")


def _far_from_history(panel: Panel, mean: np.ndarray, reach: int) -> np.ndarray:
    """Whether a series' forecast leaves its recent range by several times that range's width."""
    recent = panel.target[:, -max(_RANGE_PERIODS, 3 * reach) :]
    seen = np.isfinite(recent).sum(axis=1)
    low, high = np.fmin.reduce(recent, axis=1), np.fmax.reduce(recent, axis=1)
    spread = np.maximum(high - low, _NARROWEST_RANGE * np.maximum(np.abs(low), np.abs(high)))
    # A trend may go on for as long as the forecast does.
    room = FAR_SPREADS * spread * np.maximum(1, reach / np.maximum(seen, 1))
    outside = (np.fmin.reduce(mean, axis=1) < low - room) | (np.fmax.reduce(mean, axis=1) > high + room)
    return outside & (seen >= _ENOUGH_TO_JUDGE) & (spread > 0)


def _levels(values: np.ndarray, width: int) -> np.ndarray:
    """(series, levels): the mean of each `width` periods in a row, of those that have a value."""
    sums, counts = (
        np.cumsum(np.pad(part, ((0, 0), (1, 0))), axis=1) for part in (np.nan_to_num(values), ~np.isnan(values))
    )
    counts = counts[:, width:] - counts[:, :-width]
    return (sums[:, width:] - sums[:, :-width]) / np.where(counts > 0, counts, np.nan)


def _collapses_or_leaps(panel: Panel, mean: np.ndarray, gap: int) -> np.ndarray:
    """Whether a forecast's level is one that neither the last weeks, a trend, a season nor an event explains."""
    reach, target = gap + mean.shape[1], panel.target
    width = min(mean.shape[1], usual_cycle(panel), panel.length)
    span = max(periods_in(_RECENT, panel), _RECENT_PERIODS, 2 * reach)
    recent = _levels(target[:, -span:], width)
    growth = np.ones(panel.series)
    np.divide(recent[:, -1], earlier := recent[:, -min(reach + 1, recent.shape[1])], out=growth, where=earlier > 0)
    ahead = a_year_before(panel.times[panel.length + gap :], panel.times[: panel.length], period_length(panel))
    seasons = [mean_of(target[:, way[way >= 0]], 1) for way in ahead]
    levels = np.column_stack([recent, recent[:, -1] * growth, *seasons])
    low, high = np.fmin.reduce(levels, axis=1), np.fmax.reduce(levels, axis=1)

    def outside(level: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return (level > LEAP * high[rows]) | (level < low[rows] / COLLAPSE)

    judged = (low >= 0) & ((target[:, -span:] > 0).sum(axis=1) >= _ENOUGH_TO_JUDGE)
    far = judged & outside(mean.mean(axis=1), slice(None))
    rows = np.flatnonzero(far)
    excused = excused_periods(panel.select(rows), panel.length + gap, panel.length + reach)
    far[rows] = outside(mean_of(np.where(excused, np.nan, mean[rows]), 1), rows)
    return far


def summarise_forecast(screened: Screened, forecast: Forecast, pipeline: Pipeline) -> pd.DataFrame:
    """One row per series, with the count of each kind of fault in its forecast."""
    panel = screened.panel
    closed = panel.during(CLOSED)[:, panel.length + pipeline.gap :][:, : forecast.mean.shape[1]]
    far = _far_from_history(panel, np.where(closed, np.nan, forecast.mean), pipeline.reach)
    values = np.concatenate([forecast.mean[..., None], forecast.quantiles], axis=-1)
    low = -np.inf if pipeline.bounds.min is None else pipeline.bounds.min
    high = np.inf if pipeline.bounds.max is None else pipeline.bounds.max
    return pd.DataFrame(
        {
            "series": series_names(panel.ids),
            "status": statuses(screened, forecast),
            "missing_steps": pipeline.horizon - forecast.mean.shape[1],
            "not_finite": (~np.isfinite(values)).sum(axis=(1, 2)),
            "crossed": (np.diff(forecast.quantiles, axis=-1) < 0).sum(axis=(1, 2)),
            "out_of_bounds": (((values < low) | (values > high)) & ~closed[..., None]).sum(axis=(1, 2)),
            "far": far | _collapses_or_leaps(panel, forecast.mean, pipeline.gap),
            "failed": forecast.failed,
        }
    )
