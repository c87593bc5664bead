"""A preset's forecasts for the windows of a task, and their error as the task's leaderboard measures it."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import forecasting
from benchmarks.leaderboard.leaderboard_task import REFERENCE, LeaderboardTask, ScoredWindow
from forecasting.models.levels import pinball
from forecasting.records import Record

_LEVELS = [tenths / 10 for tenths in range(1, 10)]
_QUANTILE_COLUMNS = [f"p{tenths}0" for tenths in range(1, 10)]
_MOST_FITS = 4
_GROWTH_FOR_REFIT = 1.1


class Measurement(Record):
    error: float
    ratio: float
    """To the published error of Chronos-2."""
    rank: int
    entrants: int
    """The published models, and ours."""
    coverage: float
    cpu_seconds: float


def fitting_windows(history_rows: Sequence[int]) -> list[int]:
    """The first window, and each whose history has grown by a tenth, a quarter of the windows or more after a fit."""
    chosen = [0]
    for number, rows in enumerate(history_rows):
        has_grown = rows > _GROWTH_FOR_REFIT * history_rows[chosen[-1]]
        if has_grown and (number - chosen[-1]) * _MOST_FITS >= len(history_rows):
            chosen.append(number)
    return chosen


def _quantiles(model: "forecasting.Model", task: LeaderboardTask, window: ScoredWindow) -> np.ndarray:
    """(rows of the truth, levels). Where a series skips dates, the last step stands for rows beyond the forecast."""
    shown = window.history
    if task.future:
        shown = pd.concat([shown, window.truth.assign(**dict.fromkeys(["y", *task.past], np.nan))])
    # A forecast has one origin, so series that end on different dates are forecast apart.
    first_dates = shown["unique_id"].map(window.truth.groupby("unique_id")["ds"].first())
    forecast = pd.concat([model.predict(rows) for _, rows in shown.groupby(first_dates)])
    forecast = forecast.astype({"ds": window.truth["ds"].dtype}).set_index(["unique_id", "ds"])
    wanted = pd.MultiIndex.from_frame(window.truth[["unique_id", "ds"]])
    return forecast[_QUANTILE_COLUMNS].reindex(wanted).groupby("unique_id").ffill().to_numpy(float)


def forecast_windows(task: LeaderboardTask, windows: Sequence[ScoredWindow], preset: str) -> Iterator[np.ndarray]:
    """Through the Python API, which is told the horizon and the columns' roles and nothing else."""
    fits = fitting_windows([len(window.history) for window in windows])
    keys = task.model_dump(include={"horizon", "static", "future", "past"})
    for number, window in enumerate(windows):
        if number in fits:
            model = forecasting.fit(window.history, id="unique_id", time="ds", target="y", preset=preset, **keys)
        yield _quantiles(model, task, window)


def _scored_rows(task: LeaderboardTask, window: ScoredWindow, quantiles: np.ndarray) -> pd.DataFrame:
    """The truths that are known, each with its loss, its scaled loss, and whether the 80% interval holds it."""
    known = window.truth["y"].notna().to_numpy()
    rows, quantiles = window.truth[known], quantiles[known]
    if lacking := (~np.isfinite(quantiles)).any(axis=1).sum():
        raise ValueError(f"{lacking} of the rows from {rows['ds'].min()} on have no forecast.")
    changes = window.history.groupby("unique_id")["y"].diff(task.season).abs()
    scales = changes.groupby(window.history["unique_id"]).mean().replace(0, np.nan)
    loss = pinball(rows["y"].to_numpy(float), quantiles, _LEVELS)
    return rows.assign(
        loss=loss,
        scaled_loss=loss / rows["unique_id"].map(scales),
        covered=rows["y"].between(quantiles[:, 0], quantiles[:, -1]),
    )


def score(
    task: LeaderboardTask, windows: Sequence[ScoredWindow], forecasts: Sequence[np.ndarray]
) -> tuple[float, float]:
    """The error and the coverage. WQL pools all rows; SQL is a mean over windows, and in each over the targets."""
    scored = [_scored_rows(task, window, quantiles) for window, quantiles in zip(windows, forecasts, strict=True)]
    pooled = pd.concat(scored)
    if task.measure == "WQL":
        error = pooled["loss"].sum() / pooled["y"].abs().sum()
    elif task.target_column:
        error = np.nanmean([rows.groupby(task.target_column)["scaled_loss"].mean().mean() for rows in scored])
    else:
        error = np.nanmean([rows["scaled_loss"].mean() for rows in scored])
    return float(error), float(pooled["covered"].mean())


def measure(task: LeaderboardTask, folder: Path, preset: str) -> Measurement:
    published, began = task.published_errors(folder), time.process_time()
    if REFERENCE not in published:
        raise ValueError(f"published.csv has no {task.measure} of Chronos-2 for {task.name}.")
    windows = task.read_windows(folder)
    error, coverage = score(task, windows, list(forecast_windows(task, windows, preset)))
    return Measurement(
        error=error,
        ratio=error / published[REFERENCE],
        rank=1 + int((published < error).sum()),
        entrants=1 + len(published),
        coverage=coverage,
        cpu_seconds=time.process_time() - began,
    )
