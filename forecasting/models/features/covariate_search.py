"""Which lags of the covariates move the target and, where there are very many columns, which of them do.

The target and the covariates pass through the filter that leaves the target as white noise, so that a trend or a
season which they share is no evidence. Forward selection then takes the (channel, lag) that correlates best with
what the earlier ones leave over, for as long as that is beyond chance.
"""

from math import ceil, log, sqrt

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.features.encoding import Channel, Encoding, shifted
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel

_MOST_CHANNELS = 24
"""Of the future and of the past columns. The features' cost grows with the square of their number."""
_FEWEST_KEPT = 4
"""Of more channels than that, this many are kept even if none shows an effect."""
_MOST_LAGS = 8
_LONGEST_LEAD = 3
"""A future column may act this many periods before its date."""
_LAG_PERIODS, _LAG_SHARE = 60, 3
"""Lags are sought up to this many periods, two seasons or two horizons, within a third of the history."""
_SAMPLED_PERIODS, _SAMPLED_CELLS, _FEWEST_SERIES = 3000, 300_000, 8
_FEWEST_PERIODS, _FEWEST_CYCLES = 12, 3
_MARGIN = 1.0
"""In standard errors, beyond the largest correlation that chance gives among so many candidates."""
_SMALLEST_CORRELATION = 0.1
"""A lag that explains under 1% of what is left is not worth its features, however certain it is."""
_FEWEST_WITNESSES = 4
"""A lag must show in this many periods. One rare flag precedes one spike at some lag."""
_SPIKE = 5.0
"""The filtered target is clipped at this many standard deviations."""
_DEVIATIONS_PER_MEDIAN = 1.48
"""Turns the median size of normal noise into its standard deviation."""


def _without_season(values: np.ndarray, season: int) -> np.ndarray:
    """(..., periods), less the mean of each phase. The periods are whole seasons."""
    cycles = values.reshape(*values.shape[:-1], -1, season)
    return (cycles - mean_of(cycles, -2)[..., None, :]).reshape(values.shape)


def _unit_size(values: np.ndarray) -> np.ndarray:
    """Each row over its standard deviation, so that all series count alike. What is missing becomes 0."""
    size = np.sqrt(mean_of(values**2, -1))[..., None]
    return np.nan_to_num(values / np.where(size > 1e-9, size, np.inf))


def _whitened(target: np.ndarray, inputs: np.ndarray, season: int) -> tuple[np.ndarray, np.ndarray]:
    """`target` (series, periods) and `inputs` (channels, series, periods), filtered by the target's autoregression."""
    lags = sorted({1, 2, season, season + 1})
    earlier = np.nan_to_num(np.stack([shifted(target, lag, target.shape[1]) for lag in lags], -1))
    weights = np.linalg.lstsq(earlier.reshape(-1, len(lags)), target.ravel())[0]
    filtered = inputs.copy()
    for lag, weight in zip(lags, weights, strict=True):
        filtered[..., lag:] -= weight * inputs[..., :-lag]
    return _unit_size(target - earlier @ weights).clip(-_SPIKE, _SPIKE), filtered


class _Selection:
    """Forward selection. `left` is the part of the target that the inputs taken so far do not explain."""

    def __init__(self, target: np.ndarray, inputs: np.ndarray, observations: int) -> None:
        self.left, self.inputs, self.observations = target, inputs, observations
        self.periods = target.shape[1]
        self.spectra = np.fft.rfft(inputs, 2 * self.periods).conj()
        self.sizes = np.sqrt((inputs**2).sum((1, 2))) + 1e-9
        self.basis: list[np.ndarray] = []

    def take(self, channel: int, lag: int) -> None:
        direction = np.nan_to_num(shifted(self.inputs[channel], lag, self.periods))
        for earlier in self.basis:
            direction -= np.vdot(earlier, direction) * earlier
        self.basis.append(direction / (np.linalg.norm(direction) + 1e-9))
        self.left = self.left - np.vdot(self.basis[-1], self.left) * self.basis[-1]

    def witnesses(self, channel: int, lag: int) -> float:
        """On about how many periods a correlation rests."""
        products = np.nansum(shifted(self.inputs[channel], lag, self.periods) * self.left, axis=0)
        return float(products.sum() ** 2 / (products**2).sum())

    def correlations(self, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their sizes (channels, lags), and their standard errors (channels, 1)."""
        spectrum = np.einsum("csf,sf->cf", self.spectra, np.fft.rfft(self.left, 2 * self.periods))
        sizes = np.abs(np.fft.irfft(spectrum)) / self.sizes[:, None] / (np.linalg.norm(self.left) + 1e-9)
        # Series that share their shocks are fewer witnesses than they seem. The spread over all lags shows that.
        spread = _DEVIATIONS_PER_MEDIAN * np.median(sizes[:, : self.periods // 2], axis=1, keepdims=True)
        return sizes[:, lags], np.maximum(spread, max(self.observations - len(self.basis), 1) ** -0.5)


def _sample(
    panel: Panel, problem: Problem, channels: tuple[Channel, ...], season: int
) -> tuple[np.ndarray, np.ndarray]:
    """The recent target (series, periods) and the channels (channels, series, periods) of some series."""
    periods = min(panel.length, max(_SAMPLED_PERIODS, _FEWEST_CYCLES * season)) // season * season
    wanted = max(_FEWEST_SERIES, _SAMPLED_CELLS // (periods * len(channels)))
    cells = np.s_[:: ceil(panel.series / wanted), panel.length - periods : panel.length]
    target, columns = panel.target[cells], panel.future | panel.past
    if problem.log_offset is not None:
        target = np.log1p(target.clip(min=0) / problem.log_offset)
    return target, np.stack([channel.read(columns[channel.column][cells]) for channel in channels])


def _persistence(values: np.ndarray) -> float:
    return float(np.clip(np.vdot(values[:, 1:], values[:, :-1]) / (np.vdot(values, values) + 1e-9), 0, 1))


def with_lags_and_selection(encoding: Encoding, panel: Panel, problem: Problem) -> Encoding:
    """The encoding with the lags that were found and, of too many channels, with only those that matter."""
    channels, futures = (*encoding.future, *encoding.past), len(encoding.future)
    if not channels or panel.length < _FEWEST_PERIODS:
        return encoding
    season = problem.season if panel.length >= _FEWEST_CYCLES * problem.season else 1
    target, values = _sample(panel, problem, channels, season)
    crowded = futures > _MOST_CHANNELS
    if crowded:
        # A response in the shape of a U, as of load to temperature, shows only in the square.
        values = np.concatenate([values, values[:futures] ** 2])
    seen = ~np.isnan(target)
    values = _unit_size(_without_season(values, season))
    target, inputs = _whitened(_unit_size(_without_season(target, season)), values, season)
    selection = _Selection(target * seen, inputs, int((seen.sum(1) - season).clip(min=0).sum()))

    longest = min(max(_LAG_PERIODS, 2 * problem.season, 2 * problem.reach), target.shape[1] // _LAG_SHARE)
    lags = np.arange(-min(_LONGEST_LEAD, problem.reach - 1), longest + 1)
    allowed = np.ones((len(inputs), len(lags)), bool)
    allowed[futures : len(channels)] = lags > 0
    allowed[len(channels) :] = lags == 0
    kept = [] if crowded else list(range(futures))
    for position in kept:
        selection.take(position, 0)
        allowed[position, lags == 0] = False
    threshold = sqrt(2 * log(allowed.sum())) + _MARGIN

    sizes, errors = selection.correlations(lags)
    strongest = np.argsort(-(sizes * allowed).max(1), kind="stable")
    lagged: list[Channel] = []
    while len(kept) < _MOST_CHANNELS + (not crowded) and len(lagged) < _MOST_LAGS:
        clear = allowed & (sizes > threshold * errors) & ((sizes > _SMALLEST_CORRELATION) | (lags == 0))
        if not clear.any():
            break
        position, column = divmod(int((sizes * clear).argmax()), len(lags))
        allowed[position, column] = False
        if (lag := int(lags[column])) and selection.witnesses(position, lag) < _FEWEST_WITNESSES:
            continue
        selection.take(position, lag)
        if lag:
            update = {"lag": lag, "from_past": position >= futures, "persistence": _persistence(values[position])}
            lagged.append(channels[position].model_copy(update=update))
        else:
            kept.append(position % len(channels))
        sizes, errors = selection.correlations(lags)

    kept += [position for position in strongest if position < futures][: max(0, _FEWEST_KEPT - len(kept))]
    past = [position for position in strongest if futures <= position < len(channels)]
    past = past[:_FEWEST_KEPT] if len(past) > _MOST_CHANNELS else past
    future = (*(channels[position] for position in sorted(set(kept))), *lagged)
    return encoding.model_copy(update={"future": future, "past": tuple(channels[each] for each in sorted(past))})
