"""A folder of long Parquet sets (`unique_id`, `ds`, `y`, covariates), described by its tasks.json."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from forecasting.evaluation.target_errors import score_window
from forecasting.panel.missing import mean_of

LARGE = "large"
"""The name of the biggest set repeated with noise to 5 million rows. It measures time only."""
ROLES = ("horizon", "static", "future", "past")
_LEVELS = tuple(n / 10 for n in range(1, 10))


class Suite:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tasks = json.loads((folder / "tasks.json").read_text())
        self.biggest = max(self.tasks, key=lambda name: (folder / f"{name}.parquet").stat().st_size)

    def task(self, name: str) -> dict:
        return self.tasks[self.biggest if name == LARGE else name]

    def rows(self, name: str) -> pd.DataFrame:
        if name != LARGE:
            return pd.read_parquet(self.folder / f"{name}.parquet")
        rows, random = self.rows(self.biggest), np.random.default_rng(0)
        copies = (
            rows.assign(
                unique_id=rows["unique_id"].astype(str) + f"_{copy}", y=rows["y"] * random.lognormal(0, 0.1, len(rows))
            )
            for copy in range(5_000_000 // len(rows) + 2)
        )
        return pd.concat(copies, ignore_index=True)

    def write_input(self, name: str, path: Path) -> None:
        """The set with its last horizon's target and past covariates blanked."""
        rows, task = self.rows(name), self.task(name)
        held_out = rows["ds"] >= np.sort(rows["ds"].unique())[-task["horizon"]]
        hidden = ["y", *task.get("past", [])]
        rows.assign(**{column: rows[column].mask(held_out) for column in hidden}).to_parquet(path)

    def score(self, name: str, forecast: pd.DataFrame) -> dict[str, float]:
        """A forecast with `p50` alone gets only a MASE. One that lacks a row is refused."""
        truth, scale = _held_out(self, name)
        columns = [f"p{n}0" for n in range(1, 10)]
        cells = pd.MultiIndex.from_product([truth.index, truth.columns])
        rows = forecast.astype({"unique_id": str, "ds": truth.columns.dtype}).set_index(["unique_id", "ds"])
        chosen = rows[columns if "p10" in rows else ["p50"] * len(columns)]
        quantiles = chosen.reindex(cells).to_numpy(float).reshape(*truth.shape, -1)
        if (np.isnan(quantiles).any(axis=2) & truth.notna().to_numpy()).any():
            raise ValueError(f"The forecast for {name} lacks some of the held-out rows.")
        scores = score_window(truth.to_numpy(float), quantiles[..., 4], quantiles, _LEVELS, scale).overall()
        return {key: scores[key] for key in (("sql", "mase", "coverage") if "p10" in rows else ("mase",))}


@cache
def _held_out(suite: Suite, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The truth (series, horizon), and each series' scale."""
    horizon, season = suite.task(name)["horizon"], suite.task(name)["season"]
    wide = suite.rows(name).astype({"unique_id": str}).pivot(index="unique_id", columns="ds", values="y")
    history = wide.to_numpy(float)[:, :-horizon]
    scale = mean_of(np.abs(history[:, season:] - history[:, :-season]), 1)
    return wide.iloc[:, -horizon:], np.where(scale > 0, scale, np.nan)
