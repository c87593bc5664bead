"""Planners' overrides of a forecast: which rows they change, and how."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from forecasting.config.sections import Bounds
from forecasting.models.contract import Forecast
from forecasting.panel.closed_times import closed_steps
from forecasting.panel.panel import Panel, expand_ranges, series_names
from forecasting.panel.series_choice import chosen_series
from forecasting.pipeline import OVERRIDE_COLUMNS

logger = logging.getLogger(__name__)

OVERRIDDEN = "overridden"
"""The status of a row that an override has changed."""
_NONE = -1


@dataclass(frozen=True)
class Overridden:
    """The overrides of one panel's forecast."""

    overrides: pa.Table
    """As `read_overrides` gives them."""
    positions: np.ndarray
    """(series, horizon): the position of the override that changes each step, or _NONE."""
    floors: np.ndarray
    """(series,): the least that the model would forecast."""
    bounds: Bounds

    @classmethod
    def of(cls, overrides: pa.Table, panel: Panel, gap: int, floors: np.ndarray, bounds: Bounds) -> Self:
        """A closed step stays zero, so no override reaches it. Of several that agree, the first gives its reason."""
        times = panel.times[panel.length + gap :].as_unit("us").asi8
        first = np.searchsorted(times, overrides["start"].to_numpy())
        after = np.searchsorted(times, overrides["end"].to_numpy(), "right")
        in_horizon = np.flatnonzero(first < after)
        choices = overrides.take(in_horizon).to_pandas().drop(columns=list(OVERRIDE_COLUMNS))
        chosen, series = chosen_series(choices, panel.labels)
        rows = in_horizon[chosen]
        pairs, steps = expand_ranges(first[rows], after[rows])
        positions = np.full((panel.series, len(times)), len(overrides), np.int32)
        np.minimum.at(positions, (series[pairs], steps), rows[pairs].astype(np.int32))
        unchanged = positions == len(overrides)
        if not unchanged.all():
            unchanged |= closed_steps(panel)[:, gap:]
        return cls(overrides, np.where(unchanged, _NONE, positions), floors, bounds)

    @property
    def changed(self) -> np.ndarray:
        """(series, horizon): whether a step is overridden."""
        return np.asarray(self.positions != _NONE)

    def select(self, rows: np.ndarray) -> Self:
        """Those of the series at the positions `rows`."""
        return replace(self, positions=self.positions[rows], floors=self.floors[rows])

    def _amounts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The value, the factor and the floor of each overridden step."""
        changed = self.changed
        value, factor = (self.overrides[name].to_numpy()[self.positions[changed]] for name in ("value", "factor"))
        return value, factor, self.floors[np.nonzero(changed)[0]]

    def widening(self, mean: np.ndarray) -> np.ndarray:
        """(series, horizon): the factor on the quantiles' distance from the model's `mean`.

        A factor multiplies the quantiles too, and a value shifts them. Where a value lowers the mean towards its floor,
        they also draw together in proportion, so that a forecast of nothing is certain and none passes the floor.
        """
        (value, factor, floor), before = self._amounts(), mean[self.changed]
        towards_floor = np.isfinite(floor) & (floor <= value) & (value < before)
        own, widening = np.where(np.isnan(value), factor, 1.0), np.ones_like(mean)
        own[towards_floor] = (value - floor)[towards_floor] / (before - floor)[towards_floor]
        widening[self.changed] = own
        return widening

    def apply(self, forecast: Forecast) -> Forecast:
        """The forecast with the planners' means, and with its quantiles moved and widened."""
        changed = self.changed
        if not changed.any():
            return forecast
        value, factor, floor = self._amounts()
        before, widening, by_factor = forecast.mean[changed], self.widening(forecast.mean)[changed], np.isnan(value)
        low, high = self.bounds.limits
        unbounded = np.where(by_factor, factor * before, value)
        lowest = np.where(~by_factor & (floor <= value), floor, low)

        def move(quantiles: np.ndarray) -> np.ndarray:
            moved = quantiles.copy()
            own = unbounded[:, None] + widening[:, None] * (quantiles[changed] - before[:, None])
            # Multiplied directly, so that a quantile of zero stays exactly zero.
            own[by_factor] = factor[by_factor, None] * quantiles[changed][by_factor]
            moved[changed] = own.clip(lowest[:, None], high)
            return moved

        mean = forecast.mean.copy()
        mean[changed] = unbounded.clip(low, high)
        return forecast.moved(mean, move)

    def notes(self, series: np.ndarray, steps: np.ndarray) -> dict[str, pa.Array]:
        """The `reason` and `author` of each of these rows; null where it is not overridden."""
        positions = self.positions[series, steps]
        taken = pa.array(positions, mask=positions == _NONE)
        return {
            name: self.overrides[name].combine_chunks().cast(pa.string()).take(taken) for name in ("reason", "author")
        }


def warn_of_retired(overrides: pa.Table, panel: Panel) -> None:
    """A retired series gets no forecast, so a row that names it does nothing. That is not its author's fault."""
    choices, ids = overrides.to_pandas().drop(columns=list(OVERRIDE_COLUMNS)), list(panel.ids)
    if not (ids and set(ids) <= set(choices)):
        return
    retired = panel.labels[panel.status() == "retired"]
    if len(series := np.unique(chosen_series(choices[(choices[ids] != "").all(axis=1)], retired)[1])):
        first = series_names(retired[ids].iloc[series[:1]])[0]
        logger.warning("Overrides of %d retired series, such as %s, change nothing", len(series), first)
