"""Published forecasts against what then happened, and whether they have gone bad."""

import json
import zlib
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd
from pydantic import Field

from forecasting.config.targets import TARGET_COLUMN
from forecasting.evaluation.metrics import interval, scales
from forecasting.evaluation.weighted_rows import counting, mean_over, ratio_over
from forecasting.forecaster.card import Card
from forecasting.models.contract import Forecast
from forecasting.models.statistical.seasonal_naive import repeat_season
from forecasting.panel.panel import Panel, series_names
from forecasting.records import Record

WATCHED_ROWS = 50_000
"""Of each forecast, about this many rows are scored."""
_FEWEST_WATCHED_SERIES = 20
_SCORED_HORIZONS, _SCORED_PERIODS = 4, 64
"""Truths are kept for this many horizons and this many periods more, and older forecasts are not scored."""
BACKTEST_MASE = "promise"
"""The stored column of watched rows that holds the backtest's error at their step."""
_PLANNED = "planned_"
"""Starts the names of the watched columns that hold the forecast after overrides."""
DECAY_RUNS = 4
DECAY_EACH = 1.25
DECAY_OVERALL = 1.5
"""It is decay if DECAY_RUNS runs in a row each have DECAY_EACH times the backtest's error, and this much together."""
DECAY_COVERAGE = 0.6
DECAY_NAIVE = 1.05
"""It is also decay if those runs together have more than the backtest's error, and each has less than DECAY_COVERAGE of
the coverage that is due, or each has DECAY_NAIVE times seasonal naive's error."""


class LiveScores(Record):
    """Errors are MASE: mean absolute errors over each series' scale."""

    points: int
    error: float | None
    naive: float | None
    """Seasonal naive's error on the same points."""
    backtest: float | None = Field(alias="promise")
    """The backtest's error at the same steps."""
    bias: float | None
    """The summed mean over the summed truth, less one."""
    coverage: float | None
    """The share of truths between the lowest and the highest quantile, or p10 and p90 where both are published."""
    movement: float | None
    """How far the forecast of a period moved from one run to the next, over the series' scale."""


def _point_and_interval(forecast: Forecast, rows: np.ndarray, levels: Sequence[float]) -> dict[str, np.ndarray]:
    quantiles, (low, high) = forecast.quantiles[rows], map(levels.index, interval(levels))
    point = quantiles[..., levels.index(0.5)] if 0.5 in levels else forecast.mean[rows]
    edges = quantiles if low < high else quantiles * np.nan  # One quantile makes no interval.
    return {"point": point.ravel(), "low": edges[..., low].ravel(), "high": edges[..., high].ravel()}


def watch(
    panel: Panel,
    forecast: Forecast,
    card: Card,
    all_series: int,
    overridden: Forecast | None = None,
    weight: np.ndarray | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For a sample of series that stays the same from run to run: their forecast rows, and their recent truths.

    `forecast` is the model's own. Where the pipeline has overrides, `overridden` is the one that is published.
    A series' `weight` goes with its truths, so that all the forecasts which one run scores are weighed alike.
    """
    pipeline, names = card.pipeline, series_names(panel.ids)
    share = max(WATCHED_ROWS / pipeline.horizon, _FEWEST_WATCHED_SERIES) / all_series
    rows = np.flatnonzero([zlib.crc32(name.encode()) < share * 2**32 for name in names])
    panel, names = panel.select(rows), names[rows]
    ids = np.array([json.dumps(row) for row in panel.ids.to_numpy(str).tolist()], object)
    levels, times = pipeline.quantiles, panel.times.tz_convert(None) if panel.times.tz else panel.times
    planned = _point_and_interval(overridden, rows, levels) if overridden else {}
    watched = pd.DataFrame(
        {
            "ids": np.repeat(ids, pipeline.horizon),
            "time": np.tile(times[panel.length + pipeline.gap :], len(rows)),
            "step": np.tile(np.arange(1, pipeline.horizon + 1), len(rows)),
            "mean": forecast.mean[rows].ravel(),
            **_point_and_interval(forecast, rows, levels),
            **{_PLANNED + name: values for name, values in planned.items()},
            "naive": repeat_season(panel.target, card.season, pipeline.reach)[:, pipeline.gap :].ravel(),
            BACKTEST_MASE: np.tile(np.array(card.backtest_mase, dtype=float), len(rows)),
            "scale": np.repeat(scales(panel, card.season), pipeline.horizon),
        }
    )
    first = max(0, panel.length - _SCORED_HORIZONS * pipeline.reach - _SCORED_PERIODS)
    actuals = pd.DataFrame(
        {
            "ids": np.repeat(ids, panel.length - first),
            "series": np.repeat(names, panel.length - first),
            "time": np.tile(times[first : panel.length], len(rows)),
            "truth": panel.target[:, first:].ravel(),
        }
    )
    if weight is not None:
        actuals["weight"] = np.repeat(weight[rows], panel.length - first)
    if pipeline.several_targets:
        actuals[TARGET_COLUMN] = np.repeat(panel.ids[TARGET_COLUMN].to_numpy(object), panel.length - first)
    return watched, actuals.dropna()


def _with_ids(watched: pd.DataFrame, actuals: pd.DataFrame) -> pd.DataFrame:
    """Format 1 stored a series' name in place of its ids. Rows whose name fits several series are left out."""
    if "series" not in watched:
        return watched
    named = actuals[["series", "ids"]].drop_duplicates().drop_duplicates("series", keep=False)
    ids = watched["series"].map(named.set_index("series")["ids"]).astype(object)
    if "ids" in watched:
        ids = ids.where(watched["series"].notna(), watched["ids"])
    return watched.drop(columns="series").assign(ids=ids).dropna(subset="ids")


def match(watched: pd.DataFrame, actuals: pd.DataFrame, period: timedelta) -> pd.DataFrame:
    """The rows of several forecasts, oldest first, for which the truth has arrived."""
    watched = _with_ids(watched, actuals)
    # Weeks that shift at new year move the grid by a day or two from one run to another.
    times = pd.DatetimeIndex(actuals["time"].unique()).sort_values()
    nearest = times.get_indexer(watched["time"], method="nearest", tolerance=period / 2)
    watched = watched[nearest >= 0].assign(time=times[nearest[nearest >= 0]])
    watched = watched.assign(moved=watched.groupby(["ids", "time"])["point"].diff().abs())
    rows = counting(watched[watched["scale"] > 0].merge(actuals, on=["ids", "time"]))
    errors = rows[["point", "naive"]].sub(rows["truth"], axis=0).abs().div(rows["scale"], axis=0)
    return rows.assign(error=errors["point"], naive_error=errors["naive"])


def _covered(rows: pd.DataFrame) -> pd.Series:
    return rows["truth"].between(rows["low"], rows["high"]).astype(float).where(rows["low"].notna())


def live_scores(rows: pd.DataFrame) -> LiveScores:
    """The scores of matched rows."""
    mean = partial(mean_over, rows)
    figures = {
        "error": mean(rows["error"]),
        "naive": mean(rows["naive_error"]),
        "backtest": mean(rows[BACKTEST_MASE]),
        "coverage": mean(_covered(rows)),
        "movement": mean(rows["moved"] / rows["scale"]),
    }
    bias = ratio_over(rows, rows["mean"] - rows["truth"], rows["truth"].abs())
    return LiveScores(
        points=len(rows), bias=bias, **{name: x if np.isfinite(x) else None for name, x in figures.items()}
    )


def _as_foreseen(rows: pd.DataFrame) -> pd.DataFrame:
    """With the planner's forecast where it was closer: what a planner saw coming, no retrain would have taught."""
    if _PLANNED + "point" not in rows:
        return rows
    planned_error = (rows[_PLANNED + "point"] - rows["truth"]).abs() / rows["scale"]
    closer = planned_error < rows["error"]
    interval_edges = {edge: rows[edge].mask(closer, rows[_PLANNED + edge]) for edge in ("low", "high")}
    return rows.assign(error=rows["error"].mask(closer, planned_error), **interval_edges)


def decay(rows: pd.DataFrame, origins: list[datetime], levels: Sequence[float]) -> float | None:
    """How many times the backtest's error the last arrivals had, if that is lasting decay.

    An arrival is the truths between two consecutive `origins`, so one bad day counts once, however
    many forecasts it spoils. Spikes in a backtest make its error easy to match, but intervals that
    keep missing, or a lasting loss to seasonal naive, give the decay away all the same.
    """
    rows = _as_foreseen(rows).dropna(subset=BACKTEST_MASE).assign(covered=_covered)
    arrival = pd.DatetimeIndex(origins).searchsorted(rows["time"])
    arrivals = [arrived for _, arrived in rows.groupby(arrival)][-DECAY_RUNS:]
    judged = ("error", BACKTEST_MASE, "covered", "naive_error")
    last = pd.DataFrame({name: [mean_over(arrived, arrived[name]) for arrived in arrivals] for name in judged})
    if len(last) < DECAY_RUNS:
        return None
    ratio, (low, high) = last["error"].sum() / max(last[BACKTEST_MASE].sum(), 1e-6), interval(levels)
    erring = (last["error"] > DECAY_EACH * last[BACKTEST_MASE] + 1e-6).all() and ratio > DECAY_OVERALL
    missing = (last["covered"] < DECAY_COVERAGE * (high - low)).all()
    beaten = (last["error"] > DECAY_NAIVE * last["naive_error"]).all()
    return float(ratio) if erring or (ratio > 1 and (missing or beaten)) else None


def cool_down(period: timedelta) -> timedelta:
    """How long after one call for a retrain the next may come: seven periods, but from a day to a month."""
    return min(max(7 * period, timedelta(days=1)), timedelta(days=30))
