"""Corrections learned from backtest residuals: intervals that hold their level, and a mean without bias."""

from typing import Self

import numpy as np

from forecasting.evaluation.evidence import Evidence
from forecasting.evaluation.metrics import pinball
from forecasting.evaluation.output import Output
from forecasting.models.contract import LEVELS, MEDIAN, Forecast
from forecasting.models.levels import expectation, interpolate
from forecasting.records import Record

_ANCHORS = (0.01, 0.1, 0.9, 0.99)
_FACTORS = np.linspace(np.log(0.4), np.log(4), 47)
_LOW, _HIGH = LEVELS.index(0.1), LEVELS.index(0.9)


def _stretch(evidence: Evidence, quantiles: np.ndarray, level: float, groups: np.ndarray) -> np.ndarray:
    """For each group of steps, the log of the factor on a quantile's distance from the median that loses least."""
    median, quantile = quantiles[:, MEDIAN], quantiles[:, LEVELS.index(level)]
    movable = (quantile != median) & (quantile > evidence.floor)
    distance = (quantile - median)[movable]
    needed = np.log(((evidence.truth - median)[movable] / distance).clip(min=1e-9))
    weight = np.abs(distance) * evidence.weight[movable]
    weight = np.minimum(weight, 3 * weight.mean()) if weight.size else weight
    bins = len(_FACTORS) + 1
    cells = groups[movable] * bins + np.searchsorted(_FACTORS, needed)
    mass = np.bincount(cells, weight, (groups.max() + 1) * bins).reshape(-1, bins)
    # Each group leans on the others.
    shares = (mass + 0.5 * mass.mean(0)).cumsum(1)
    wanted = max(level, 1 - level)
    return np.array([np.interp(wanted * row[-1], row[:-1], _FACTORS) if row[-1] else 0.0 for row in shares])


class Calibration(Record):
    steps: tuple[float, ...] = (0.0,)
    stretches: tuple[tuple[float, ...], ...] = ((0.0,),) * len(_ANCHORS)
    """For each anchor level and each of `steps`, the log of the factor on the distance from the median."""
    lift: float = 0.0
    """Added to the mean, in widths of the 80% interval."""
    rounded: bool = False
    """The quantiles of small counts are whole numbers."""

    @classmethod
    def learn(cls, evidence: Evidence, quantiles: np.ndarray, horizon: int, whole: bool) -> Self:
        """From the blend's `quantiles` (rows, LEVELS) for the rows of `evidence`."""
        if not len(evidence.truth):
            return cls()
        trust = evidence.trust(horizon)
        groups = np.unique((3 * (evidence.step / horizon) ** 0.5).astype(int), return_inverse=True)[1]
        stretched = cls(
            steps=tuple(np.bincount(groups, evidence.step) / np.bincount(groups)),
            stretches=tuple(tuple(trust * _stretch(evidence, quantiles, level, groups)) for level in _ANCHORS),
        )
        quantiles = np.maximum(stretched._stretched(quantiles, evidence.step), evidence.floor[:, None])
        # Large series count for more, as in a total, but no few of them decide.
        weight = np.minimum(evidence.weight, np.quantile(evidence.weight, 0.1))
        widths = (quantiles[:, _HIGH] - quantiles[:, _LOW]) @ weight
        lift = (evidence.truth - expectation(quantiles)) @ weight / widths if widths else 0.0
        plain, rounded = (
            pinball(evidence.truth, each, LEVELS) @ evidence.weight for each in (quantiles, quantiles.round())
        )
        update = {
            "lift": float(trust * np.clip(lift, -0.25, 0.25)),
            "rounded": bool(whole and rounded < 0.999 * plain),
        }
        return stretched.model_copy(update=update)

    def _stretched(self, quantiles: np.ndarray, steps: np.ndarray) -> np.ndarray:
        by_level = np.empty((len(self.steps), len(LEVELS)))
        by_level[:, :MEDIAN] = [
            np.interp(LEVELS[:MEDIAN], _ANCHORS[:2], column[:2]) for column in zip(*self.stretches, strict=True)
        ]
        by_level[:, MEDIAN:] = [
            np.interp(LEVELS[MEDIAN:], _ANCHORS[2:], column[2:]) for column in zip(*self.stretches, strict=True)
        ]
        factors = np.exp([np.interp(np.arange(steps.max() + 1), self.steps, column) for column in by_level.T]).T
        median = quantiles[..., MEDIAN, None]
        stretched = median + (quantiles - median) * factors[steps]
        for level in (1, 0):
            np.minimum(stretched[..., level], stretched[..., level + 1], out=stretched[..., level])
            np.maximum(stretched[..., -1 - level], stretched[..., -2 - level], out=stretched[..., -1 - level])
        return stretched

    def apply(
        self, quantiles: np.ndarray, failed: np.ndarray, floors: np.ndarray, output: Output
    ) -> tuple[Forecast, np.ndarray]:
        """The forecast and its median, from raw `quantiles` (series, horizon, LEVELS)."""

        def bounded(values: np.ndarray) -> np.ndarray:
            return values.clip(floors.reshape(-1, *[1] * (values.ndim - 1)), output.high, out=values)

        quantiles = bounded(self._stretched(quantiles, np.arange(quantiles.shape[1])))
        mean = expectation(quantiles) + self.lift * (quantiles[..., _HIGH] - quantiles[..., _LOW])
        wanted, median = interpolate(quantiles, LEVELS, output.levels), quantiles[..., MEDIAN].copy()
        if self.rounded:
            wanted, median = wanted.round(), median.round()
        return Forecast(bounded(mean), bounded(wanted), failed), bounded(median)
