"""Histories and forecasts of one series, cut down to what a chart can show."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from forecasting.evaluation.metrics import interval
from forecasting.records import Record

Values = Sequence[float | None]
"""What is missing is NaN in memory, and None once stored."""

_POINTS = 600


def shown_periods(reach: int) -> int:
    """How much history stands before a forecast."""
    return max(4 * reach, 60)


def band_levels(levels: Sequence[float]) -> list[tuple[float, float]]:
    """The interval whose coverage is reported, and a narrower one if the levels have it."""
    low, high = interval(levels)
    inner = [pair for pair in ((0.25, 0.75), (0.3, 0.7)) if low < pair[0] < pair[1] < high and {*pair} <= {*levels}]
    return [(low, high), *inner[:1]] if low < high else []


def clock(times: pd.DatetimeIndex) -> np.ndarray:
    """Seconds on the local clock."""
    return times.tz_localize(None).as_unit("s").to_numpy().astype(np.int64)


def _outline(values: np.ndarray) -> np.ndarray:
    """At most about _POINTS positions: the lowest and the highest of each stretch, so that no spike is lost."""
    if len(values) <= _POINTS:
        return np.arange(len(values))
    width = -(-2 * len(values) // _POINTS)
    stretches = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    extremes = [np.nan_to_num(sign * stretches, nan=np.inf).argmin(axis=1) for sign in (1, -1)]
    return np.unique([0, len(values) - 1, *(width * np.arange(len(stretches)) + np.array(extremes)).ravel()])


class Trace(Record):
    times: Sequence[int]
    values: Values

    @classmethod
    def of(cls, times: pd.DatetimeIndex, values: np.ndarray) -> Self:
        """From the first value on."""
        first = np.isfinite(values).argmax() if len(values) else 0
        kept = first + _outline(values[first:])
        return cls(times=clock(times[kept]).tolist(), values=values[kept].tolist())


class Band(Record):
    share: float
    """Of truths that should fall inside."""
    low: Values
    high: Values


class Fan(Record):
    """A forecast: its median, or its mean where none is published, and its bands from wide to narrow."""

    times: Sequence[int]
    centre: Values
    bands: tuple[Band, ...]

    @classmethod
    def of(cls, times: pd.DatetimeIndex, mean: np.ndarray, quantiles: np.ndarray, levels: Sequence[float]) -> Self:
        """`mean` is (steps,), and `quantiles` (steps, levels)."""
        centre = quantiles[:, levels.index(0.5)] if 0.5 in levels else mean
        kept = _outline(centre)
        bands = (
            Band(
                share=high - low,
                low=quantiles[kept, levels.index(low)].tolist(),
                high=quantiles[kept, levels.index(high)].tolist(),
            )
            for low, high in band_levels(levels)
        )
        return cls(times=clock(times[kept]).tolist(), centre=centre[kept].tolist(), bands=tuple(bands))

    @classmethod
    def of_mean(cls, mean: pd.Series) -> Self:
        """A line without bands, from values by time."""
        trace = Trace.of(mean.index, mean.to_numpy())
        return cls(times=trace.times, centre=trace.values, bands=())
