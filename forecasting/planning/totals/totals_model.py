"""From a forecast of single steps to totals and to sample paths."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from pandas.util import hash_array

from forecasting.config.total_spans import SERIES
from forecasting.models.contract import Forecast
from forecasting.panel.panel import series_names
from forecasting.pipeline import Pipeline
from forecasting.planning.totals.path_values import as_counts, path_distribution, place_among_levels, sum_quantiles
from forecasting.planning.totals.step_dependence import PATHS, StepDependence
from forecasting.planning.totals.total_calibration import LevelBacktest, calibrate_level
from forecasting.planning.totals.total_coverage import TotalCoverage
from forecasting.planning.totals.total_windows import TotalWindow
from forecasting.records import Record


class TotalsModel(Record):
    """What a backtest has taught about sums over time."""

    dependence: dict[str, StepDependence] = {}
    """By level."""
    whole: bool = False
    """The target is a count, and so are the totals and paths of each series that is still `counted`."""

    @classmethod
    def learn(
        cls, levels: Sequence[LevelBacktest], windows: dict[int, list[TotalWindow]], pipeline: Pipeline, whole: bool
    ) -> tuple[Self, tuple[TotalCoverage, ...]]:
        """With the coverage of each level and span. `windows` are by cutoff."""
        found = {level.level: calibrate_level(level, windows, pipeline, whole) for level in levels}
        dependence = {name: dependence for name, (dependence, _) in found.items()}
        return cls(dependence=dependence, whole=whole), tuple(each for _, spans in found.values() for each in spans)

    def quantiles(
        self,
        level: str,
        forecast: Forecast,
        windows: Sequence[TotalWindow],
        levels: Sequence[float],
        counted: np.ndarray | bool = True,
    ) -> np.ndarray:
        """(series, windows, `levels`): the quantiles of the sum of each window's steps. `levels` are the forecast's."""
        quantiles = forecast.quantiles[:, [window.steps[0] for window in windows]]
        if longer := {position: window for position, window in enumerate(windows) if len(window.steps) > 1}:
            dependence, distribution = self.dependence[level], path_distribution(forecast)
            scores = dependence.draw(forecast.mean.shape[1])
            rounded = np.reshape(self.whole & counted, (-1, 1))
            for position, window in longer.items():
                steps, variance = window.of(distribution), dependence.variance(window.steps)
                sums = sum_quantiles(steps, scores[window.steps], variance, levels)
                quantiles[:, position] = np.where(rounded, as_counts(sums, steps), sums)
        return quantiles

    def paths(
        self, forecast: Forecast, ids: pd.DataFrame, count: int, seed: int, counted: np.ndarray | bool = True
    ) -> np.ndarray:
        """(series, horizon, count). A series' paths depend on its id and the seed, and on no other series."""
        distribution, horizon = path_distribution(forecast), forecast.mean.shape[1]
        below, share = place_among_levels(self.dependence[SERIES].draw(horizon, max(count, PATHS), seed))
        steps, paths = np.arange(horizon)[:, None], np.empty((len(ids), horizon, count))
        rounded = np.broadcast_to(self.whole & counted, len(ids))
        for row, name in enumerate(hash_array(series_names(ids).astype(object), categorize=False).tolist()):
            random = np.random.default_rng([seed, name])
            chosen = random.choice(below.shape[1], count, replace=False)
            low, high = (distribution[row, steps, below[:, chosen] + up] for up in (0, 1))
            paths[row] = low + share[:, chosen] * (high - low)
            if rounded[row]:
                uncertain = distribution[row, :, -1] > distribution[row, :, 0]
                # The running total is rounded. Rounding each step would lose most of a slow seller's demand.
                running = np.floor(paths[row, uncertain].cumsum(axis=0) + random.random(count))
                paths[row, uncertain] = np.diff(running, axis=0, prepend=0)
        return paths
