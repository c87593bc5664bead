"""The rules that a forecast must pass before it is published."""

import numpy as np
import pandas as pd

from forecasting.forecaster.far_forecasts import find_far
from forecasting.forecaster.rows import statuses
from forecasting.forecaster.suspects import Screened
from forecasting.models.contract import Forecast
from forecasting.panel.panel import CLOSED, series_names
from forecasting.pipeline import Pipeline
from forecasting.validation.rule import Rule, Suite, between, few

FAR_SHARE, FAILED_SHARE = 0.05, 0.2
"""The shares of the series whose forecast may be far from their history, and come from a fallback."""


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


def summarise_forecast(screened: Screened, forecast: Forecast, served: Forecast, pipeline: Pipeline) -> pd.DataFrame:
    """One row per series, with the count of each kind of fault in the model's `forecast`.

    The status is that of the forecast as it is `served`, with a fallback where the model's is far.
    """
    panel = screened.panel
    closed = panel.during(CLOSED)[:, panel.length + pipeline.gap :][:, : forecast.mean.shape[1]]
    values = np.concatenate([forecast.mean[..., None], forecast.quantiles], axis=-1)
    low = -np.inf if pipeline.bounds.min is None else pipeline.bounds.min
    high = np.inf if pipeline.bounds.max is None else pipeline.bounds.max
    return pd.DataFrame(
        {
            "series": series_names(panel.ids),
            "status": statuses(screened, served),
            "missing_steps": pipeline.horizon - forecast.mean.shape[1],
            "not_finite": (~np.isfinite(values)).sum(axis=(1, 2)),
            "crossed": (np.diff(forecast.quantiles, axis=-1) < 0).sum(axis=(1, 2)),
            "out_of_bounds": (((values < low) | (values > high)) & ~closed[..., None]).sum(axis=(1, 2)),
            "far": find_far(panel, forecast.mean, pipeline.gap),
            "failed": forecast.failed,
        }
    )
