"""Effects as numbers for each series and period, which can be taken out of a history and put back into a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from forecasting.models.contract import LEVELS
from forecasting.models.levels import normal_scores
from forecasting.panel.panel import Panel

_LEAST_TELLING_FACTOR = 0.3
"""A value that effects have cut to less than this share says too little of the ordinary level, and becomes missing."""


@dataclass(frozen=True)
class Adjustment:
    """A value is its ordinary value times `factor`, plus `shift`."""

    periods: np.ndarray
    """Those that any effect touches, in order."""
    factor: np.ndarray
    """(series, periods), as is `shift`."""
    shift: np.ndarray
    deviation: np.ndarray | None = None
    """Above 0 where the shift is the whole value. The models see none of such values, so this is their noise."""
    covariates: "dict[str, Adjustment]" = field(default_factory=dict)
    """For the covariates on which the same dates show."""

    def take_out(self, known: Panel) -> Panel:
        """The history and the covariates as they would have been on ordinary dates."""
        if self.covariates:
            known = replace(known, future=self._ordinary(known.future), past=self._ordinary(known.past))
        if not (count := np.searchsorted(self.periods, known.length)):
            return known
        periods, factor, target = self.periods[:count], self.factor[:, :count], known.target.copy()
        telling = np.where(factor < _LEAST_TELLING_FACTOR, np.nan, factor)
        if self.deviation is not None:
            telling[self.deviation[:, :count] > 0] = np.nan
        target[:, periods] = (target[:, periods] - self.shift[:, :count]) / telling
        return replace(known, target=target)

    def _ordinary(self, covariates: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        ordinary = dict(covariates)
        for name in self.covariates.keys() & covariates.keys():
            own, values = self.covariates[name], covariates[name].copy()
            count = np.searchsorted(own.periods, values.shape[1])
            periods, factor = own.periods[:count], np.maximum(own.factor[:, :count], _LEAST_TELLING_FACTOR)
            values[:, periods] = (values[:, periods] - own.shift[:, :count]) / factor
            ordinary[name] = values
        return ordinary

    def ahead(self, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
        """The factor and the shift of each period after the panel's origin, both (series, reach)."""
        ahead = slice(*np.searchsorted(self.periods, [panel.length, len(panel.times)]))
        shape, steps = (panel.series, len(panel.times) - panel.length), self.periods[ahead] - panel.length
        factor, shift = np.ones(shape), np.zeros(shape)
        factor[:, steps], shift[:, steps] = self.factor[:, ahead], self.shift[:, ahead]
        return factor, shift

    def put_back(self, quantiles: np.ndarray, cutoff: int) -> np.ndarray:
        """Change in place the quantiles (series, steps, levels) of the ordinary values after `cutoff` periods."""
        ahead = slice(*np.searchsorted(self.periods, [cutoff, cutoff + quantiles.shape[1]]))
        steps = self.periods[ahead] - cutoff
        quantiles[:, steps] = quantiles[:, steps] * self.factor[:, ahead, None] + self.shift[:, ahead, None]
        if self.deviation is not None:
            quantiles[:, steps] += self.deviation[:, ahead, None] * normal_scores(LEVELS)
        return quantiles


NO_ADJUSTMENT = Adjustment(np.zeros(0, int), np.zeros((1, 0)), np.zeros((1, 0)))


def joined(parts: Sequence[tuple[np.ndarray, Adjustment]], series: int) -> Adjustment:
    """The adjustment of a panel of so many `series`, from those of some of its rows. Other rows stay as they are."""
    if not (parts := [(rows, part) for rows, part in parts if part is not NO_ADJUSTMENT]):
        return NO_ADJUSTMENT
    periods = np.unique(np.concatenate([part.periods for _, part in parts]))
    factor, (shift, deviation) = np.ones((series, len(periods))), np.zeros((2, series, len(periods)))
    for rows, part in parts:
        cells = np.ix_(rows, np.searchsorted(periods, part.periods))
        factor[cells], shift[cells] = part.factor, part.shift
        deviation[cells] = 0 if part.deviation is None else part.deviation
    covariates = {
        name: joined([(rows, part.covariates.get(name, NO_ADJUSTMENT)) for rows, part in parts], series)
        for name in dict.fromkeys(name for _, part in parts for name in part.covariates)
    }
    return Adjustment(periods, factor, shift, deviation if deviation.any() else None, covariates)
