"""A regression for each series, whose coefficients are drawn toward those of all series.

The target and the inputs are both compared with their own surroundings and season, so a level, a trend or a season
needs no term, and is not taken for an effect.
"""

from typing import NamedTuple

import numpy as np

from forecasting.panel.missing import mean_of
from forecasting.planning.monotone.pooling import NormalEquations, Pool, learn_pool

LARGEST_EXPONENT = 4.0
"""Effects that multiply level off at about 55 times, and at a 55th of, the usual value."""
_SURROUNDING_PERIODS, _SURROUNDING_CYCLES = 13, 4
"""A value is compared with the mean of so many periods around it; of so many cycles, where those are weeks or days."""
_LONGEST_FEW_CYCLES = 7
MANY_ZEROS = 0.05
"""A series with a larger share of zeros is fitted by its sums, since it has no logarithm."""
_ROUNDS = 4
_SPIKE = 3.0
"""In standard deviations. A residual that lies further out counts as lying there."""
_MEAN_TO_DEVIATION = 1.25
_POOLED_NOISE_PERIODS = 4
"""A series' own noise is steadied by this many periods of the pool's."""
_MOST_PERSISTENCE = 0.7
"""Residuals that persist are fewer witnesses than they seem. Their correlation counts up to this."""
_LEAST_NOISE, _TINY = 1e-6, 1e-12


class Coefficients(NamedTuple):
    values: np.ndarray
    """(series, inputs)."""
    pool: Pool


def unit_of(target: np.ndarray) -> np.ndarray:
    """(series, 1): effects that add are measured in the series' mean size. NaN for one without values."""
    return mean_of(np.abs(target), 1)[:, None]


class PooledRegression:
    """Of `target` (series, periods) on `inputs` (series, inputs, periods), which have no gaps."""

    def __init__(self, target: np.ndarray, inputs: np.ndarray, cycle: int, multiplies: bool) -> None:
        self._inputs, self._cycle, self._multiplies = inputs, cycle, multiplies
        cycles = _SURROUNDING_CYCLES if cycle <= _LONGEST_FEW_CYCLES else 1
        self._half_width = max(_SURROUNDING_PERIODS, cycles * cycle) // 2
        seen = ~np.isnan(target)
        self._by_sums = multiplies & ((target <= 0).sum(1) > MANY_ZEROS * seen.sum(1))
        self._target = np.nan_to_num(target.clip(min=0) if multiplies else target)
        self._unit = np.nan_to_num(unit_of(target)) + _TINY
        # A stretch of nothing but zeros shows no effect.
        seen &= self._around((self._target != 0).astype(float)) > 0
        if multiplies:
            seen &= self._by_sums[:, None] | (target > 0)
        self._seen, self._neighbours = seen, np.maximum(self._around(seen.astype(float)), 1)
        self._departures = np.stack([self._departure(inputs[:, n]) for n in range(inputs.shape[1])], axis=1)
        self._gram = self._departures @ self._departures.swapaxes(1, 2)

    def _around(self, values: np.ndarray) -> np.ndarray:
        """The sum of each period's surroundings."""
        width = 2 * self._half_width + 1
        sums = np.pad(values, ((0, 0), (self._half_width + 1, self._half_width))).cumsum(1)
        return sums[:, width:] - sums[:, :-width]

    def _without_cycle(self, values: np.ndarray) -> np.ndarray:
        """Less the mean of each phase, and 0 where nothing was seen."""
        padding = ((0, 0), (0, -values.shape[1] % self._cycle))
        sums, counts = (
            np.pad(part, padding).reshape(len(values), -1, self._cycle).sum(1)
            for part in (values * self._seen, self._seen)
        )
        return (values - (sums / np.maximum(counts, 1))[:, np.arange(values.shape[1]) % self._cycle]) * self._seen

    def _departure(self, values: np.ndarray) -> np.ndarray:
        return self._without_cycle(values - self._around(values * self._seen) / self._neighbours)

    def _residuals(self, coefficients: np.ndarray) -> np.ndarray:
        """What the coefficients leave unexplained, as shares of the level."""
        effects = np.einsum("si,sip->sp", coefficients, self._inputs)
        if not self._multiplies:
            return self._departure(self._target / self._unit - effects)
        residuals = self._departure(np.log(self._target + _TINY) - effects)
        if self._by_sums.any():
            factors, values = np.exp(effects.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)), self._target * self._seen
            levels = self._around(values) / (self._around(factors * self._seen) + _TINY) * self._seen
            mean_level = levels.sum(1, keepdims=True) / np.maximum(self._seen.sum(1, keepdims=True), 1)
            by_sums = self._without_cycle((values / factors - levels) / (mean_level + _TINY))
            residuals[self._by_sums] = by_sums[self._by_sums]
        return residuals

    def _equations(
        self, coefficients: np.ndarray, robust: bool, usual_noise: float | None
    ) -> tuple[NormalEquations, float]:
        """For a step from `coefficients`; and the usual noise, which is that of these series unless it is given."""
        residuals, counts = self._residuals(coefficients), self._seen.sum(1)
        if robust:
            limit = _SPIKE * _MEAN_TO_DEVIATION * np.abs(residuals).sum(1) / np.maximum(counts, 1)
            limit[self._by_sums] = np.inf
            residuals = residuals.clip(-limit[:, None], limit[:, None])
        squares, freedom = (residuals**2).sum(1), np.maximum(counts - self._cycle - 1, 0)
        usual_noise = usual_noise or _median_noise(squares, freedom)
        noise = (squares + _POOLED_NOISE_PERIODS * usual_noise) / (freedom + _POOLED_NOISE_PERIODS)
        persistence = ((residuals[:, 1:] * residuals[:, :-1]).sum(1) / (squares + _TINY)).clip(0, _MOST_PERSISTENCE)
        precision = (1 - persistence) / (1 + persistence) / noise
        moments = np.einsum("sip,sp->si", self._departures, residuals)
        moments += np.einsum("sij,sj->si", self._gram, coefficients)
        return NormalEquations(self._gram * precision[:, None, None], moments * precision[:, None]), usual_noise

    def fit(self, groups: np.ndarray, pool: Pool) -> Coefficients:
        """Each series is drawn toward its row `groups` of the `pool`, and depends on no other series."""
        values = np.array(pool.means)[groups]
        for round_ in range(_ROUNDS):
            # In the first round, the large residuals may be the effects themselves.
            equations, _ = self._equations(values, round_ > 0, pool.noise)
            values = equations.solved(np.array(pool.means)[groups], np.array(pool.spreads)[groups])[0]
        return Coefficients(values, pool)

    def learn(self, groups: np.ndarray, count: int) -> Coefficients:
        """Like `fit`, with a pool of `count` rows that is learned from these series."""
        values = np.zeros(self._inputs.shape[:2])
        for round_ in range(_ROUNDS):
            equations, noise = self._equations(values, round_ > 0, None)
            pool = learn_pool(equations, groups, count, noise)
            values = equations.solved(np.array(pool.means)[groups], np.array(pool.spreads)[groups])[0]
        return Coefficients(values, pool)

    def misfit(self, coefficients: np.ndarray) -> float:
        """The mean size of the residuals in the series' units, which is comparable between all forms."""
        sizes = np.where(self._multiplies & ~self._by_sums[:, None], self._target / self._unit, 1)
        return float((np.abs(self._residuals(coefficients)) * sizes).sum() / max(self._seen.sum(), 1))


def _median_noise(squares: np.ndarray, freedom: np.ndarray) -> float:
    """Never quite 0, so that data without noise still gives equations that can be solved."""
    variances = squares[freedom > 0] / freedom[freedom > 0]
    return max(float(np.median(variances)) if len(variances) else 1.0, _LEAST_NOISE)
