"""A group of series as the rows that Chronos-2 reads together."""

from collections.abc import Collection
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel

PATCH = 16
"""Chronos reads this many periods of one row as one token."""
_RECENT_PERIODS = 2 * PATCH


@dataclass(frozen=True)
class GroupInput:
    """Standardised rows in float32. They were centred in float64, so that small changes of a large level survive."""

    target: np.ndarray
    """(series, periods)."""
    future: list[np.ndarray]
    """Each (periods + reach,)."""
    past: list[np.ndarray]
    """Each (periods,)."""
    centre: np.ndarray
    """(series, 1), as is `spread`: what was taken out of the target."""
    spread: np.ndarray
    ceiling: np.ndarray | float = np.inf
    """(series, 1, 1): the most that is forecast."""

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Inputs of one shape can share a batch without padding."""
        return len(self.target), self.target.shape[1], len(self.future), len(self.past)

    @property
    def rows(self) -> int:
        return len(self.target) + len(self.future) + len(self.past)

    def for_chronos_2(self) -> dict[str, Any]:
        periods = self.target.shape[1]
        future = {f"future {position}": row for position, row in enumerate(self.future)}
        past = {f"past {position}": row for position, row in enumerate(self.past)}
        return {
            "target": self.target,
            "past_covariates": {name: row[:periods] for name, row in (future | past).items()},
            "future_covariates": {name: row[periods:] for name, row in future.items()},
        }

    def restored(self, quantiles: np.ndarray) -> np.ndarray:
        """Quantiles (series, reach, levels) in the target's own units."""
        return np.minimum(self.centre[..., None] + self.spread[..., None] * quantiles, self.ceiling)


def _standardised(values: np.ndarray, periods: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row with a mean of 0 and a deviation of 1 over its first `periods`, and the two that it had."""
    centre = mean_of(values[:, :periods], 1)[:, None]
    spread = np.sqrt(mean_of((values[:, :periods] - centre) ** 2, 1))[:, None]
    spread = np.where(varies(values[:, :periods])[:, None], spread, 1)
    return ((values - centre) / spread).astype(np.float32), centre, spread


def varies(values: np.ndarray) -> np.ndarray:
    """Whether each row has two different values."""
    return np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)


def _by_mean_target(codes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """One series' labels, each replaced by the mean of its standardised target under that label."""
    labels = np.unique(codes, return_inverse=True)[1]
    seen = np.flatnonzero(~np.isnan(target))
    totals = np.bincount(labels[seen], target[seen], minlength=labels.max() + 1)
    counts = np.bincount(labels[seen], minlength=labels.max() + 1)
    # One more occurrence at the mean steadies a rare label, and gives a new one the mean itself.
    return np.where(np.isnan(codes), np.nan, (totals / (counts + 1))[labels])


def covariate_values(panel: Panel, name: str, first: int, target: np.ndarray) -> np.ndarray:
    """A covariate from the period `first` on, with labels turned into numbers by `target`, which is centred."""
    values = (panel.future[name] if name in panel.future else panel.past[name])[:, first:]
    if name in panel.categorical:
        return np.stack([_by_mean_target(codes, row) for codes, row in zip(values, target, strict=True)])
    return values


def _ceilings(group: Panel) -> np.ndarray:
    """Chronos takes a sale among zeros for steep growth. So a series of mostly zeros is held to its record."""
    mostly_zero = (group.target[:, -_RECENT_PERIODS:] == 0).mean(axis=1) > 0.5
    record = np.fmax.reduce(group.target, axis=1)
    return np.where(mostly_zero & (record > 0), record, np.inf)[:, None, None]


def group_input(group: Panel, context: int, covariates: Collection[str]) -> GroupInput:
    """The last `context` periods. A covariate row that is constant, or that repeats another, is left out."""
    since_first_value = group.length - (~np.isnan(group.target)).any(axis=0).argmax()
    periods = min(context, group.length, PATCH * ceil(since_first_value / PATCH))
    first = group.length - periods
    target, centre, spread = _standardised(group.target[:, first:], periods)

    def rows(names: Collection[str]) -> list[np.ndarray]:
        distinct: dict[bytes, np.ndarray] = {}
        for name in sorted(set(names) & set(covariates)):
            values = covariate_values(group, name, first, target)
            for row in _standardised(values[varies(values[:, :periods])], periods)[0]:
                distinct.setdefault(row.tobytes(), row)
        return list(distinct.values())

    return GroupInput(target, rows(group.future), rows(group.past), centre, spread, _ceilings(group))
