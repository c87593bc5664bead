"""How large each effect is in each series: its own history, drawn toward what all series showed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forecasting.models.effects.date_keys import DateKey
from forecasting.models.effects.day_grid import YEAR_DAYS, DayGrid, Exposure
from forecasting.models.effects.surroundings import IRREGULAR_INFLATION, around, irregular, standardised
from forecasting.models.problem.repetition import is_intermittent
from forecasting.panel.missing import mean_of, median_of
from forecasting.records import Record

LEAST_FACTOR = 1e-6
"""An effect that takes a series to zero leaves this share, so that it can be divided out again."""
_HALF_LIFE_YEARS, _HALF_LIFE_YEARS_FOR_MONTHS = 4, 12
"""An occurrence this long ago counts half."""
_TELLING = 0.1
"""An occurrence with less than this share of the best one's information is left out of medians."""
_CLIP = 3.0
"""In standard deviations. An occurrence, or a series, that lies further from the others counts as lying there."""
_CLEARLY_OWN, _CLEARLY_OWN_IN_EVENT = 3.0, 2.0
"""A series that differs from the others by more standard errors than this goes by its own history."""
_DOUBT = 2.0
"""A shared size is shrunk by this many times its variance over its square."""
_MEDIAN_TO_DEVIATION, _MEAN_TO_DEVIATION = 1.48, 1.25
"""From the median and the mean absolute deviation of normal noise to its standard deviation."""
_LEAST_VARIANCE = 1e-12
_MOSTLY_ZERO, _ORDINARY_VOLUME = 0.9, 0.5
"""A row lives on its dates if this share of its other values is zero, and they average under this share of its mean.

No factor could turn its zeros into its values, so effects add to it.
"""
_LEAST_SCATTER = 0.01


class KeyEffect(Record):
    """What the series of a training sample showed together. Sizes are shares: 0.5 is 50% more."""

    key: DateKey
    size: float = 0.0
    spread: float = 0.0
    """The standard deviation of the size between series."""
    standard_error: float = 0.0
    """Of `size`."""
    rare: bool = True
    """Its periods are left out where the ordinary level is estimated."""
    occurrences: int = 0
    lowest: float = 0.0
    highest: float = 0.0
    """The range of the sizes that the series got."""


class _Estimates(NamedTuple):
    """Each (rows,). The size is NaN for a row that has not seen the key."""

    size: np.ndarray
    variance: np.ndarray
    occurrences: np.ndarray
    pulls: np.ndarray
    """(rows, columns): how far each occurrence draws the size its way."""


class EffectFit:
    """The sizes of effects in each row, improved one key at a time with the others held."""

    def __init__(
        self, grid: DayGrid, values: np.ndarray, effects: Sequence[KeyEffect], held: Sequence[Exposure]
    ) -> None:
        """`held` are the effects' exposures by columns."""
        self.effects, self._held, self._monthly = list(effects), list(held), grid.monthly
        self._sparse = grid.monthly & is_intermittent(values)
        """The rows whose months are often zero. A day more or less in a month is lost in their noise."""
        values, self.multiplies, self.unit = standardised(values, grid)
        ordinary = np.ones(values.shape, bool)
        self.only_on_dates = np.zeros(len(values), bool)
        if grid.monthly:
            self._product = np.zeros((len(values), 1), bool)
            self._misses, self._usual = irregular(values, grid), np.ones_like(values)
            self._held = [_filtered(exposure, values, grid) for exposure in held]
        else:
            for effect, (columns, amounts) in zip(effects, held, strict=True):
                ordinary[:, columns] &= (amounts == 0) | (not effect.rare)
            ordinary_values = np.where(ordinary, values, np.nan)
            self.only_on_dates = _only_on_dates(values, ordinary_values)
            self.multiplies &= ~self.only_on_dates
            self._product = self.multiplies[:, None]
            usual = around(ordinary_values, grid.cycle)
            self._misses, self._usual = values - usual, np.where(self._product, np.fmax(usual, 0), 1)
        self._noise = _MEAN_TO_DEVIATION * mean_of(np.where(ordinary, np.abs(self._misses), np.nan), 1)[:, None]
        half_life = (_HALF_LIFE_YEARS_FOR_MONTHS if grid.monthly else _HALF_LIFE_YEARS) * YEAR_DAYS / grid.column_days
        self._recency = 0.5 ** (np.arange(grid.length)[::-1] / half_life)

        self.sizes = [np.where(self._unaffected_by(effect), 0, effect.size) for effect in effects]
        self._total = np.ones_like(values)
        """All effects together: their product, or one plus their sum."""
        for position in range(len(self.effects)):
            self._apply(position, 1)

    def improve(self, position: int, learn: bool = False) -> None:
        """Estimate one effect's sizes anew. With `learn`, also what the series have in common."""
        if not len(self._held[position].positions):
            return
        self._apply(position, -1)
        effect, own = self.effects[position], self._estimates(position)
        effect = _shared(effect, own) if learn else effect
        self.sizes[position] = sizes = np.where(self._unaffected_by(effect), 0, _drawn_together(own, effect))
        if learn and len(seen := sizes[own.occurrences > 0]):
            self.effects[position] = effect.model_copy(
                update={"lowest": float(seen.min()), "highest": float(seen.max())}
            )
        self._apply(position, 1)

    def scatter_on_dates(self) -> np.ndarray:
        """(rows,): the standard deviation of values about their effects, as a share of those. 0 in an ordinary row."""
        rows, scatter = self.only_on_dates, np.zeros(len(self.only_on_dates))
        effects = self._total[rows] - 1 + 0 * self._misses[rows]
        variance = np.nansum(np.abs(effects) * (self._misses[rows] - effects) ** 2, axis=1)
        scale = np.nansum(np.abs(effects) ** 3, axis=1) + _LEAST_VARIANCE
        scatter[rows] = np.sqrt(variance / scale).clip(_LEAST_SCATTER, 1)
        return scatter

    def _unaffected_by(self, effect: KeyEffect) -> np.ndarray:
        return self._sparse & (effect.key.kind != "event")

    def _apply(self, position: int, sign: int) -> None:
        """Put an effect into the total, or take it out."""
        columns, amounts = self._held[position]
        change, total = amounts * self.sizes[position][:, None], self._total[:, columns]
        product = total * np.maximum(1 + change, LEAST_FACTOR) ** sign
        self._total[:, columns] = np.where(self._product, product, total + sign * change)

    def _estimates(self, position: int) -> _Estimates:
        """A robust regression of what the other effects leave unexplained on this one's amounts.

        It is a ratio of sums, which holds for small counts too, where a mean of ratios would not.
        """
        columns, amounts = self._held[position]
        others, usual, misses = self._total[:, columns], self._usual[:, columns], self._misses[:, columns]
        misses = np.where(self._unaffected_by(self.effects[position])[:, None], np.nan, misses)
        slopes = amounts * np.where(self._product, others, 1) * ~np.isnan(misses)
        left, responses = np.nan_to_num(misses - usual * (others - 1)), slopes * usual
        weights = slopes * self._recency[columns]
        information = slopes * responses
        with np.errstate(invalid="ignore", divide="ignore"):
            telling = np.where(information > _TELLING * information.max(axis=1, keepdims=True), 1, np.nan)
            start = median_of(telling * left / responses)[:, None]
            residuals = left - start * responses
            noise = self._noise
            if self._monthly:  # No month is ordinary, so the noise is what all effects together leave.
                noise = IRREGULAR_INFLATION * _MEAN_TO_DEVIATION * mean_of(np.abs(residuals) + 0 * misses, 1)[:, None]
            limit = _CLIP * np.fmax(noise, _MEDIAN_TO_DEVIATION * median_of(telling * np.abs(residuals))[:, None])
            residuals = residuals.clip(-limit, limit)
            # A row that is usually zero on these dates has no response to weigh, and so has not seen the key.
            total = (weights * responses).sum(axis=1, keepdims=True)
            weights = weights / np.where(total == 0, np.nan, total)
            step = (weights * residuals).sum(axis=1, keepdims=True)
            pulls = weights * (residuals - step * responses)
        counts = (telling == 1).sum(axis=1)
        scatter = (pulls**2).sum(axis=1) * counts / np.maximum(counts - 1, 1)
        variance = np.fmax(((noise * weights) ** 2).sum(axis=1), scatter) + _LEAST_VARIANCE
        return _Estimates((start + step)[:, 0], variance, counts, pulls)


def _only_on_dates(values: np.ndarray, ordinary_values: np.ndarray) -> np.ndarray:
    """(rows,): whether nearly all that a row holds falls on the dates of effects, as with rent or a stadium's stall."""
    zeros, seen = (ordinary_values == 0).sum(axis=1), (~np.isnan(ordinary_values)).sum(axis=1)
    found = zeros > _MOSTLY_ZERO * seen
    found[found] = mean_of(np.abs(ordinary_values[found]), 1) < _ORDINARY_VOLUME * mean_of(np.abs(values[found]), 1)
    return np.asarray(found)


def _filtered(exposure: Exposure, values: np.ndarray, grid: DayGrid) -> Exposure:
    """For months: the amounts, through the same filter and with the same gaps as the values."""
    amounts = 0 * values
    amounts[:, exposure.positions] += exposure.amounts
    return Exposure(np.arange(grid.length), np.nan_to_num(irregular(amounts, grid)).round(9))


def _shared(effect: KeyEffect, own: _Estimates) -> KeyEffect:
    """The centre and the spread of the rows' sizes. A few rows with a large effect of their own move neither."""
    if not (seen := np.isfinite(own.size + own.variance)).any():
        return KeyEffect(key=effect.key, rare=effect.rare)
    sizes, variances = own.size[seen], own.variance[seen]
    centre, between = float(np.median(sizes)), 0.0
    for _ in range(4):
        weights = 1 / (np.maximum(variances, np.median(variances)) + between)
        weights /= weights.sum()
        limit = _CLIP * np.sqrt(
            variances + max(between, (_MEDIAN_TO_DEVIATION * np.median(np.abs(sizes - centre))) ** 2)
        )
        distances = (sizes - centre).clip(-limit, limit)
        step = float(weights @ distances)
        centre, between = centre + step, max(float(weights @ ((distances - step) ** 2 - variances)), 0.0)
    # Series share the luck of each occurrence, so their number alone does not make the centre certain.
    occurrences = int(own.occurrences.max())
    scatter = ((weights @ own.pulls[seen]) ** 2).sum() * occurrences / max(occurrences - 1, 1)
    variance = max(weights**2 @ variances, scatter)
    trust = max(1 - _DOUBT * variance / (centre**2 + _LEAST_VARIANCE), 0)
    update = {"size": trust * centre, "spread": between**0.5, "standard_error": variance**0.5}
    return effect.model_copy(
        update={name: float(value) for name, value in update.items()} | {"occurrences": occurrences}
    )


def _drawn_together(own: _Estimates, effect: KeyEffect) -> np.ndarray:
    """(rows,): between the shared size and the row's own, as far as series differ and its own history is clear."""
    declared = effect.key.kind == "event"
    difference = own.size - effect.size
    needed = (_CLEARLY_OWN_IN_EVENT if declared else _CLEARLY_OWN) ** 2 * own.variance
    clearly_own = (1 - (needed / (difference**2 + _LEAST_VARIANCE)) ** 2) * (declared | (own.occurrences > 1))
    share = np.maximum(effect.spread**2 / (effect.spread**2 + own.variance), clearly_own)
    return effect.size + np.nan_to_num(share * difference, posinf=0, neginf=0)
