"""The scores. Missing truths are left out, and so are series without a scale from SQL and MASE."""

from collections.abc import Sequence

import numpy as np

from forecasting.models.levels import interpolate, pinball
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel


def scales(panel: Panel, season: int) -> np.ndarray:
    """(series,): the mean absolute change over `season` periods; NaN where it is zero or unknown."""
    scale = mean_of(np.abs(panel.target[:, season:] - panel.target[:, :-season]), 1)
    return np.where(scale > 0, scale, np.nan)


def interval(levels: Sequence[float]) -> tuple[float, float]:
    """The levels whose coverage is reported: 0.1 and 0.9 if both are there, else the outermost."""
    return (0.1, 0.9) if {0.1, 0.9} <= set(levels) else (levels[0], levels[-1])


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom == 0, 1, bottom)


def weighted_mean(values: np.ndarray, weight: np.ndarray | None, axis: tuple[int, ...] | None = None) -> np.ndarray:
    """The mean of what is not NaN and has weight, and NaN where nothing is. Without `weight`, all count alike."""
    if weight is None:
        return mean_of(values, axis)
    weight = np.where((weight > 0) & ~np.isnan(values), weight, np.nan)
    return np.asarray(mean_of(values * weight, axis) / mean_of(weight, axis))


def _scores(terms: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        "sql": terms["sql"],
        "wql": _ratio(terms["pinball"], terms["size"]),
        "mase": terms["mase"],
        "mae": terms["mae"],
        "rmse": np.sqrt(terms["square"]),
        "smape": terms["smape"],
        "mape": terms["mape"],
        "wape": 100 * _ratio(terms["pooled_miss"], terms["pooled_size"]),
        "bias": _ratio(terms["excess"], terms["size"]),
        "coverage": terms["coverage"],
    }


class Errors:
    """The errors of forecasts. Each series and window counts by its `weight`, however many of its truths are known.

    `truth`, `mean` and `median` are (series, windows, horizon), `quantiles` has the `levels` on one more
    axis, and `scale` and `weight` are (series, windows). Without a `weight`, all count alike. RMSE and bias
    judge the mean; the other point scores judge the median, which is the level 0.5, else as given, else interpolated.
    sMAPE, MAPE and WAPE are percentages. WAPE alone pools the points: summed errors over summed truths.
    A single level makes no interval, and so no coverage.
    """

    def __init__(
        self,
        truth: np.ndarray,
        mean: np.ndarray,
        quantiles: np.ndarray,
        levels: Sequence[float],
        scale: np.ndarray,
        median: np.ndarray | None = None,
        weight: np.ndarray | None = None,
        *,
        may_be_unscaled: bool = True,
    ) -> None:
        if 0.5 in levels:  # As it is published, which for small counts may be rounded otherwise than `median`.
            median = quantiles[..., levels.index(0.5)]
        elif median is None:
            median = interpolate(quantiles, levels, [0.5])[..., 0]
        self._weight = weight
        unscored = np.isnan(scale) | np.isnan(truth).all(2)
        if weight is not None:
            unscored |= weight == 0
        self._left_out = int(unscored.all(1).sum())
        if may_be_unscaled and self._left_out == len(truth):
            # Nothing has a scale, as with one constant series: the errors stand unscaled.
            scale = np.ones_like(scale)
        loss, miss, size = pinball(truth, quantiles, levels), np.abs(truth - median), np.abs(truth)
        low, high = (quantiles[..., levels.index(level)] for level in interval(levels))
        self._cells = {
            "sql": loss / scale[..., None],
            "pinball": loss,
            "mase": miss / scale[..., None],
            "mae": miss,
            "square": (mean - truth) ** 2,
            "smape": 200 * _ratio(miss, size + np.abs(median)),
            "mape": 100 * miss / np.where(size > 0, size, np.nan),
            "pooled_miss": miss,
            "pooled_size": np.where(np.isnan(miss), np.nan, size),
            "excess": mean - truth,
            "size": size,
            "coverage": np.where(np.isnan(truth) | (len(levels) == 1), np.nan, (low <= truth) & (truth <= high)),
        }
        self._windows = {name: mean_of(cells, 2) for name, cells in self._cells.items()}
        points = np.count_nonzero(~np.isnan(miss), axis=2)
        for name in ("pooled_miss", "pooled_size"):
            self._windows[name] *= points

    def overall(self) -> dict[str, float]:
        """A score is NaN only if no truth counts toward it."""
        scores = _scores({name: weighted_mean(values, self._weight) for name, values in self._windows.items()})
        return {name: float(value) for name, value in scores.items()} | {"series_left_out": self._left_out}

    def by_step(self) -> dict[str, np.ndarray]:
        weight = None if self._weight is None else self._weight[..., None]
        return _scores({name: weighted_mean(cells, weight, (0, 1)) for name, cells in self._cells.items()})

    def by_series(self) -> dict[str, np.ndarray]:
        """Each series' own scores, whatever it weighs."""
        return _scores({name: mean_of(values, 1) for name, values in self._windows.items()})

    def losses(self, metric: str) -> np.ndarray:
        """(series, windows), whose mean is the overall `metric`; NaN where unscored or without weight."""
        if metric == "wql":
            return _ratio(self._shares("pinball"), mean_of(self._shares("size")))
        if metric == "wape":
            return 100 * _ratio(self._shares("pooled_miss"), mean_of(self._shares("pooled_size")))
        if metric == "rmse":
            return _ratio(self._shares("square"), np.sqrt(mean_of(self._shares("square"))))
        return self._shares(metric)

    def _shares(self, term: str) -> np.ndarray:
        """(series, windows): each window's `term`, scaled so that their plain mean is the weighted one."""
        values = self._windows[term]
        if self._weight is None:
            return values
        weight = np.where((self._weight > 0) & ~np.isnan(values), self._weight, np.nan)
        return np.asarray(values * weight / mean_of(weight))
