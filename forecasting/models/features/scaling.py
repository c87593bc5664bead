"""The target before each origin, on the window's own scale. It lets one model serve series of any size."""

from math import ceil

import torch
from torch import Tensor

from forecasting.models.features.fading_means import fading_sums
from forecasting.models.features.history import History
from forecasting.models.features.quick_statistics import presence

_LEVEL_PERIODS = 4
"""The level is the mean of the fewest whole seasons that hold this many periods."""
_CHANGE_SHARE = 0.1
"""This share of the series' usual change is added to the scale, so that a flat context still has one."""
_LOG_FLOOR = 0.01


def filled_with(values: Tensor, fallback: Tensor) -> Tensor:
    return torch.where(values.isnan(), fallback, values)


def log_size(sizes: Tensor) -> Tensor:
    """The logarithm of scaled sizes, which may be 0."""
    return (sizes + _LOG_FLOOR).log()


class ScaledContext:
    """The series `rows` after `origins` periods. Attributes are float64, and (windows,) unless they say otherwise."""

    def __init__(self, history: History, rows: Tensor, origins: Tensor) -> None:
        self.history, self.rows, self.origins = history, rows, origins
        problem, start = history.problem, torch.zeros_like(origins)
        self.raw = history.context(history.padded, rows, origins)
        """(windows, span), not yet scaled."""
        self.present = presence(self.raw)
        self.nonzero = self.raw.nan_to_num().sign().abs()
        """(windows, span), as is `present`: 1 for a value other than zero, and else 0."""
        self._fading_counts = fading_sums(self.present)
        self.count = self.present.sum(1)
        self.age = history.levels.counts[rows, origins].double()
        """The observations of the whole history before the origin, to which the next two refer as well."""
        self.overall_mean = history.levels.mean(rows, start, origins)
        self.usual_change = history.changes.mean(rows, start, origins).nan_to_num()
        self.dormant = (self.overall_mean == 0) & (self.usual_change == 0)
        """The series has been zero so far."""

        centre = filled_with(self.raw.nansum(1) / self.count, self.overall_mean)
        level_periods = problem.season * ceil(_LEVEL_PERIODS / problem.season)
        self.level = filled_with(history.levels.mean(rows, origins - level_periods, origins), centre)
        spread = filled_with((self.raw - centre[:, None]).abs().nansum(1) / self.count, self.usual_change)
        scale = spread + _CHANGE_SHARE * self.usual_change + self.dormant * spread.new_tensor(problem.dormant_scale)
        # The scale of a constant series must exceed its rounding errors, and zero.
        self.scale = scale + 1e-12 * self.level.abs() + 1e-100
        self.values = self.scaled(self.raw)
        """(windows, span), NaN where missing."""

    def fading_means(self, values: Tensor) -> Tensor:
        """(windows, memories), for `values` (windows, span) that are NaN or 0 where the target is missing."""
        return fading_sums(values.nan_to_num()) / self._fading_counts

    def scaled(self, values: Tensor) -> Tensor:
        """For `values` (windows, n)."""
        return (values - self.level[:, None]) / self.scale[:, None]
