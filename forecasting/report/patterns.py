"""What the data itself shows, from a bounded sample of its series."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from forecasting.models.problem.autocorrelation import autocorrelation, detrend
from forecasting.panel.by_target import units_of
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import CLOSED, EXCLUDED, Panel
from forecasting.records import Record
from forecasting.report.performance import BINS, Histogram, spread_rows
from forecasting.report.traces import Trace, Values

_CELLS = 150_000
_SERIES = 200
"""The sample holds at most this many values, and series."""
_FEWEST_PERIODS = 8
_TREND_POINTS = 400
_SPECTRUM_POINTS = 300
_MOST_LAGS = 400
_MAIN_PERIODS = 3
_LEAST_SHARE = 0.01
"""A cycle that explains less of the variation is not named."""
_NORMAL_95 = 1.96


class Trend(Record):
    level: Trace
    """The mean of the series, each over its own size if there are several."""
    smooth: Trace
    change: float | None
    """From the first stretch of the history to the last, as a share."""


class Cycle(Record):
    periods: float
    share: float
    """Of the variation around the trend."""


class Rhythm(Record):
    autocorrelation: Values
    """From lag 1."""
    chance: float
    """One series of noise stays within this of zero at 95% of lags."""
    periods: Values
    power: Values
    """The periodogram, over its highest value."""
    cycles: tuple[Cycle, ...]


class Masking(Record):
    count: int
    share: float
    difference: float | None
    """The masked values' mean over the others', less one."""
    p_value: float
    masked: Histogram
    unmasked: Histogram


class Patterns(Record):
    series: int
    trend: Trend | None
    rhythm: Rhythm | None
    correlations: dict[str, float | None]
    """By numeric covariate, strongest first."""
    masking: Masking | None


def _sizes(panel: Panel, few: Panel) -> np.ndarray:
    """(few, 1): what makes the series comparable. A single one keeps its units."""
    size = mean_of(np.abs(few.target), 1)[:, None]
    return np.where(size > 0, size, 1) if panel.series > 1 else np.ones_like(size)


def _trend(values: np.ndarray, times: pd.DatetimeIndex, season: int) -> Trend | None:
    level = pd.Series(mean_of(values, 0), times).loc[lambda level: level.notna().cummax()]
    if level.count() < 3:
        return None
    width = max(1, round(len(level) / 8 / season)) * season if len(level) >= 3 * season else 3
    smooth = level.rolling(width, center=True, min_periods=1).mean().iloc[width // 2 : len(level) - (width - 1) // 2]
    smooth = smooth.iloc[:: -(-len(smooth) // _TREND_POINTS)]
    first, last = level.iloc[:width].mean(), level.iloc[-width:].mean()
    return Trend(
        level=Trace.of(level.index, level.to_numpy()),
        smooth=Trace.of(smooth.index, smooth.to_numpy()),
        change=last / first - 1 if first > 0 and last >= 0 else None,
    )


def _cycles(
    periods: np.ndarray, power: np.ndarray, length: int, series: int, seasons: tuple[int, ...]
) -> tuple[Cycle, ...]:
    """The peaks that stand well above their surroundings, and repeat three times or more in the history."""
    cycles: list[Cycle] = []
    lobe = round(4 * len(power) / length)  # The taper spreads one cycle over this many frequencies on each side.
    highest = pd.Series(power).rolling(2 * lobe + 1, center=True, min_periods=1).max().to_numpy()
    strong = power * (2 * lobe + 1) >= _LEAST_SHARE * power.sum()
    for peak in np.flatnonzero((power == highest) & strong & (periods <= length / 3)).tolist():
        reach = max(4 * lobe, peak // 4)
        floor = np.median(power[max(0, peak - reach) : peak + reach + 1])
        share = (power[max(0, peak - lobe) : peak + lobe + 1] - floor).clip(min=0).sum() / power.sum()
        # Noise has lower peaks the more series are averaged.
        if power[peak] > floor * (1.3 + 4 / series**0.5 + 10 / series) and share >= _LEAST_SHARE:
            # A short history cannot tell 12.5 periods from the 12 of the calendar.
            alike = (season for season in seasons if abs(1 / season - 1 / periods[peak]) < 0.5 / length)
            cycles.append(Cycle(periods=next(alike, periods[peak]), share=share))
    return tuple(sorted(cycles, key=lambda cycle: -cycle.share)[:_MAIN_PERIODS])


def _rhythm(target: np.ndarray, seasons: tuple[int, ...]) -> Rhythm | None:
    target = target[:, np.isfinite(target).any(axis=0).argmax() :][:, -_CELLS:]
    length = target.shape[1]
    if length < _FEWEST_PERIODS or not len(detrended := detrend(target)):
        return None
    lags = min(length // 2, _MOST_LAGS, max(30, 3 * seasons[0], *(s + s // 6 for s in seasons if s < 200)))
    # The taper keeps a strong cycle from leaking over the others, and the padding places peaks finely.
    size = 1 << math.ceil(math.log2(max(2 * length, min(8 * length, 1024))))
    power = np.abs(np.fft.rfft(detrended * np.hanning(length + 2)[1:-1], size)[:, 1:]) ** 2
    power = (power / power.sum(axis=1, keepdims=True)).mean(axis=0)
    periods = size / np.arange(1, len(power) + 1)
    bins = (np.log(periods / 2) / np.log(length / 4) * _SPECTRUM_POINTS).astype(int)
    shown = pd.Series(power).groupby(bins).idxmax().loc[: _SPECTRUM_POINTS - 1].to_numpy()
    # Gaps leave fewer pairs at each lag, which would pass for a weaker correlation.
    pairs = autocorrelation(1.0 * (detrended != 0)) / np.linspace(1, 0, length, endpoint=False)
    correlations = autocorrelation(detrended) / np.where(pairs > 0.05, pairs, np.nan)
    return Rhythm(
        autocorrelation=correlations[1 : lags + 1].clip(-1, 1).tolist(),
        chance=_NORMAL_95 / length**0.5,
        periods=periods[shown].tolist(),
        power=(power[shown] / power[shown].max()).tolist(),
        cycles=_cycles(periods, power, length, len(detrended), seasons),
    )


def correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Pearson's along each row, averaged over the rows in which both vary."""
    both = np.isfinite(first + second)
    rows, centred = both.sum(axis=1) > 2, []
    for values in (np.where(both, first, np.nan), np.where(both, second, np.nan)):
        rows &= np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
        centred.append(np.nan_to_num(values - mean_of(values, 1)[:, None]))
    x, y = (values[rows] / np.linalg.norm(values[rows], axis=1, keepdims=True) for values in centred)
    return float((x * y).sum(axis=1).mean()) if rows.any() else None


def _correlations(few: Panel, targets: np.ndarray | None) -> dict[str, float | None]:
    found = {
        name: correlation(few.target, values[:, : few.length])
        for name, values in (few.future | few.past).items()
        if name not in few.categorical
    }
    levels = mean_of(few.target, 1)
    for name, column in few.static.select_dtypes("number").items():
        found[name] = correlation((levels / units_of(np.abs(levels), targets))[None], column.to_numpy(float)[None])
    return dict(sorted(found.items(), key=lambda item: -abs(item[1] or 0)))


def _masking(panel: Panel) -> Masking | None:
    """Each masked value beside those that were kept in the same series."""
    if panel.masked is None:
        return None
    panel = replace(panel, masked=np.where(panel.during(CLOSED, EXCLUDED)[:, : panel.length], np.nan, panel.masked))
    assert panel.masked is not None
    from scipy.stats import mannwhitneyu  # It is slow to import, and few pipelines have a mask.

    counts = np.isfinite(panel.masked).sum(axis=1)
    affected = panel.select(np.flatnonzero(counts))
    if not len(rows := spread_rows(affected, _CELLS // panel.length)):
        return None
    few = affected.select(rows)
    masked, kept = (values[np.isfinite(values)] for values in np.array([few.masked, few.target]) / _sizes(panel, few))
    masked, kept = (values[:: -(-len(values) // _CELLS)] for values in (masked, kept))
    both = np.concatenate([masked, kept])
    low, high = np.quantile(both, [0.005, 0.995])
    margin = 0.0 if high - low > 1e-9 * abs(high) else max(abs(high) / 2, 0.5)
    edges = np.linspace(low - margin, high + margin, min(BINS // 2, 2 + int(len(both) ** 0.5)) + 1)
    return Masking(
        count=counts.sum(),
        share=counts.sum() / (counts.sum() + np.isfinite(panel.target).sum()),
        difference=masked.mean() / kept.mean() - 1 if kept.mean() > 0 else None,
        p_value=mannwhitneyu(masked, kept, method="asymptotic").pvalue if np.ptp(both) else 1.0,
        masked=Histogram.of(masked, edges),
        unmasked=Histogram.of(kept, edges),
    )


def patterns(panel: Panel, seasons: tuple[int, ...], targets: np.ndarray | None = None) -> Patterns:
    """`seasons` starts with the short one, which is 1 for none. `targets` are the series', if there are several."""
    rows = spread_rows(panel, min(_SERIES, _CELLS // panel.length))
    few = panel.select(rows)
    return Patterns(
        series=few.series,
        trend=_trend(few.target / _sizes(panel, few), panel.times[: panel.length], seasons[0]),
        rhythm=_rhythm(few.target, seasons),
        correlations=_correlations(few, None if targets is None else targets[rows]),
        masking=_masking(panel),
    )
