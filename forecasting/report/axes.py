"""Axes: the range that a chart shows, and its round ticks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forecasting.report.words import figure

_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_MOST_TIME_TICKS = 5
_CALENDAR = (
    ("s", (1, 5, 15, 30), "%H:%M:%S", "%H:%M:%S"),
    ("m", (1, 5, 15, 30), "%-d %b %H:%M", "%H:%M"),
    ("h", (1, 3, 6, 12), "%-d %b %H:%M", "%H:%M"),
    ("D", (1, 2, 7, 14), "%-d %b %Y", "%-d %b"),
    ("M", (1, 2, 3, 6), "%b %Y", "%b %Y"),
    ("Y", (1, 2, 5, 10, 20, 50, 100, 500, 5000), "%Y", "%Y"),
)
"""Each unit with its steps, the label of a tick that needs its context, and that of the others."""


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    def place(self, values: ArrayLike) -> np.ndarray:
        """0 at the axis' start and 1 at its end."""
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _labels(ticks: np.ndarray, step: float, unit: str) -> list[str]:
    """As short as they can be and still differ."""
    largest = float(np.abs(ticks).max())
    if not 1e-5 <= step < 1e15 or largest >= 1e15:
        digits = max(0, math.floor(math.log10(max(largest, step))) - math.floor(math.log10(step)))
        return [figure(tick, f".{digits}e") if tick else "0" for tick in ticks]
    fitting = (pair for pair in _SUFFIXES if largest >= max(pair[0], 1e4) and step >= pair[0] / 10)
    size, suffix = next(fitting, (1.0, ""))
    digits = max(0, -math.floor(math.log10(step / size) + 1e-9))
    return [figure(tick / size, f",.{digits}f") + suffix + unit if tick else f"0{unit}" for tick in ticks]


def value_axis(*values: ArrayLike, percent: bool = False) -> Axis:
    """Round ticks around the finite `values`. Zero is shown unless they lie far from it."""
    seen = np.concatenate([np.asarray(part, float).ravel() for part in values])
    seen = seen[np.isfinite(seen)]
    low, high = (float(seen.min()), float(seen.max())) if seen.size else (0.0, 1.0)
    if high - low <= 1e-12 * max(abs(low), abs(high)) or 0 < low < high / 3:
        low, high = min(low, 0), max(high, 0)
    step = _round_step(max((high - low) / 5, 1e-300) if high > low else 1)
    first = math.floor(low / step + 1e-9)
    ticks = step * np.arange(first, max(math.ceil(high / step - 1e-9), first + 1) + 1, dtype=float)
    labels = _labels(100 * ticks, 100 * step, "%") if percent else _labels(ticks, step, "")
    return Axis(ticks[0], ticks[-1], list(zip(ticks, labels, strict=True)))


def count_axis(first: int, last: int) -> Axis:
    """Whole numbers, such as steps and lags, with room for a bar at either end."""
    step = int(_round_step(max((last - first) / 6, 1)))
    ticks = [tick for tick in range(step, last + 1, step) if tick >= first + step / 2]
    return Axis(first - 0.5, last + 0.5, [(tick, f"{tick:,}") for tick in (first, *ticks)])


def log_axis(low: float, high: float) -> Axis:
    """For the decimal logarithms of values from `low` to `high`, both at least 1."""
    factors = (1, 2, 5) if high < 300 * low else (1,)
    ticks = [factor * 10**power for power in range(9) for factor in factors]
    labelled = [(math.log10(tick), f"{tick:,}") for tick in ticks if low <= tick <= high]
    return Axis(math.log10(low), math.log10(high), labelled)


def time_axis(first: float, last: float) -> Axis:
    """For seconds on the local clock, with ticks on round dates."""
    if first == last:
        first, last = first - 86_400, last + 86_400
    for unit, steps, long, short in _CALENDAR:
        start, end = np.array([first - 1, last]).astype("M8[s]").astype(f"M8[{unit}]").astype(int).tolist()
        # Counts start in January 1970, on a Thursday. Weeks start on Monday, and centuries on round years.
        anchor = {"D": 4, "Y": 30}.get(unit, 0)
        for step in steps:
            counts = range(start + 1 + (anchor - start - 1) % step, end + 1, step)
            if len(counts) <= _MOST_TIME_TICKS:
                times = np.array(counts).astype(f"M8[{unit}]").astype("M8[s]")
                labels = [
                    time.strftime(long if n == 0 else "%-d %b" if time.strftime(short) == "00:00" else short)
                    for n, time in enumerate(times.tolist())
                ]
                return Axis(first, last, list(zip(times.astype(float), labels, strict=True)))
    raise AssertionError("The last step spans every date.")
