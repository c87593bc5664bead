"""The rules that a forecast must pass before it is published."""

import numpy as np
import pandas as pd

from forecasting.forecaster.rows import statuses
from forecasting.models.contract import Forecast
from forecasting.panel.panel import Panel, series_names
from forecasting.pipeline import Pipeline
from forecasting.validation.rule import Rule, Suite, between, few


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
        "far": (few(total, 0.05), "too many forecasts lie far from their recent history"),
        "failed": (max(few(total, 0.2), int(total > 1)), "the model failed for too many series"),
    }
    table = summary[["series", *limits]].astype(dict.fromkeys(limits, "int64")).reset_index(drop=True)
    rules = [Rule("series", "expect_table_row_count_to_be_between", {"min_value": 1}, "there is nothing to publish")]
    for column, (allowed, fault) in limits.items():
        arguments = between(column, 0, 0, allowed, total)
        at_fault = table.loc[table[column] != 0, ["series", column]]
        rules.append(Rule(column, "expect_column_values_to_be_between", arguments, fault, samples=at_fault))
    return Suite("Forecast", table, rules, "series")


_FAR_SPREADS = 3
_RECENT_PERIODS = 400
_ENOUGH_TO_JUDGE = 8


def _far_from_history(panel: Panel, mean: np.ndarray, reach: int) -> np.ndarray:
    """Whether a series' forecast leaves its recent range by several times that range's width."""
    recent = panel.target[:, -max(_RECENT_PERIODS, 3 * reach) :]
    seen = np.isfinite(recent).sum(axis=1)
    low, high = np.fmin.reduce(recent, axis=1), np.fmax.reduce(recent, axis=1)
    spread = np.maximum(high - low, 0.25 * np.maximum(np.abs(low), np.abs(high)))
    # A trend may go on for as long as the forecast does.
    room = _FAR_SPREADS * spread * np.maximum(1, reach / np.maximum(seen, 1))
    outside = (mean.min(axis=1) < low - room) | (mean.max(axis=1) > high + room)
    return outside & (seen >= _ENOUGH_TO_JUDGE) & (spread > 0)


def summarise_forecast(panel: Panel, forecast: Forecast, pipeline: Pipeline) -> pd.DataFrame:
    """One row per series, with the count of each kind of fault in its forecast."""
    values = np.concatenate([forecast.mean[..., None], forecast.quantiles], axis=-1)
    low = -np.inf if pipeline.bounds.min is None else pipeline.bounds.min
    high = np.inf if pipeline.bounds.max is None else pipeline.bounds.max
    return pd.DataFrame(
        {
            "series": series_names(panel.ids),
            "status": statuses(panel, forecast),
            "missing_steps": pipeline.horizon - forecast.mean.shape[1],
            "not_finite": (~np.isfinite(values)).sum(axis=(1, 2)),
            "crossed": (np.diff(forecast.quantiles, axis=-1) < 0).sum(axis=(1, 2)),
            "out_of_bounds": ((values < low) | (values > high)).sum(axis=(1, 2)),
            "far": _far_from_history(panel, forecast.mean, pipeline.reach),
            "failed": forecast.failed,
        }
    )
