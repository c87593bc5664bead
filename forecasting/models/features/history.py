"""A panel on the device, from which windows are gathered by index."""

from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from forecasting.models.contract import Problem
from forecasting.models.features.encoding import Channel, Encoding, calendar, shifted
from forecasting.panel.panel import Panel

if TYPE_CHECKING:
    from forecasting.models.features.regression import CovariateEffects


class RunningMeans:
    """Means over any stretch of a series, in constant time, from cumulative sums."""

    def __init__(self, values: Tensor) -> None:
        self.length = values.shape[1]
        self.sums = pad(values.nan_to_num().cumsum(1), (1, 0))
        self.counts = pad((~values.isnan()).cumsum(1, dtype=torch.int32), (1, 0))

    def mean(self, rows: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """The mean of the periods from `start` up to `end`; NaN where none was observed."""
        offset = rows * (self.length + 1)
        first = offset + start.clamp(0, self.length)
        last = torch.maximum(offset + end.clamp(0, self.length), first)
        return (self.sums.take(last) - self.sums.take(first)) / (self.counts.take(last) - self.counts.take(first))


def _differences(values: Tensor, lag: int) -> Tensor:
    return values - pad(values, (lag, 0), value=torch.nan)[:, :-lag]


def restore_target(values: Tensor, problem: Problem) -> Tensor:
    """From the scale on which models learn to the target's units."""
    return values if problem.log_offset is None else values.expm1() * problem.log_offset


class History:
    """The target is float64, so that large values with small changes keep their digits."""

    def __init__(self, panel: Panel, problem: Problem, encoding: Encoding, device: str) -> None:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(np.ascontiguousarray(values), device=device)

        def stacked(channels: tuple[Channel, ...], length: int) -> Tensor:
            columns = panel.future | panel.past
            values = torch.full((panel.series, len(channels), self.span + length), torch.nan, device=device)
            for position, channel in enumerate(channels):
                numbers = channel.read(columns[channel.column])
                values[:, position, self.span :] = tensor(
                    shifted(numbers, channel.lag, length) if channel.lag else numbers
                )
            return values

        self.problem, self.encoding, self.device = problem, encoding, device
        self.span = ceil(problem.context / problem.season) * problem.season
        """The context, in whole seasons. Padded tensors start with that many NaN."""
        self.raw = tensor(panel.target)
        self.values = self.transform(self.raw)
        """The target as models learn it: on the log scale, if the problem says so."""
        self.padded = pad(self.values, (self.span, 0), value=torch.nan)
        self.levels = RunningMeans(self.values)
        self.changes = RunningMeans(_differences(self.values, 1).abs())
        self.future = stacked(encoding.future, len(panel.times))
        """(series, channels, periods), padded, as is `past`."""
        self.past = stacked(encoding.past, panel.length)
        self.responses = self._responses()
        self.effects: CovariateEffects | None = None
        """Those of `Encoding.regression`, once a window has needed them."""
        self.times = panel.times
        self.static = tensor(encoding.numbers(panel))
        self.categories = tensor(encoding.codes(panel))
        self.calendar = tensor(calendar(panel.times, problem.calendar))

    def _responses(self) -> Tensor:
        """(series, channels, length): the slope of the target's seasonal changes on each future covariate's.

        At each period it is estimated from the history up to there, and shrunk toward 0 while that is short.
        """
        length, season = self.values.shape[1], self.problem.season
        responses = torch.empty((*self.future.shape[:2], length), device=self.device)
        for channel, values in enumerate(self.future[..., self.span : self.span + length].unbind(1)):
            moves = _differences(values.double(), season)
            products = moves * _differences(self.values, season)
            squares = torch.where(products.isnan(), 0, moves.square())
            responses[:, channel] = products.nan_to_num().cumsum(1) / (squares.cumsum(1) + 1)
        return responses

    def context(self, padded: Tensor, rows: Tensor, origins: Tensor) -> Tensor:
        """The `span` periods before each origin, on the last axis."""
        return padded.unfold(-1, self.span, 1).movedim(-2, 1)[rows, origins]

    def at(self, rows: Tensor, periods: Tensor, before: Tensor) -> Tensor:
        """The target at `periods`; NaN outside the history and from `before` on."""
        columns = torch.where((periods >= 0) & (periods < before), periods + self.span, 0)
        return self.padded.take(rows * self.padded.shape[1] + columns)

    def transform(self, values: Tensor) -> Tensor:
        """From the target's units to the scale on which models learn."""
        offset = self.problem.log_offset
        return values if offset is None else (values.clamp(min=0) / offset).log1p()

    def restore(self, values: Tensor) -> Tensor:
        """Undo the target's transform."""
        return restore_target(values, self.problem)

    def error_costs(self) -> Tensor:
        """(series,): what a unit of error in each series costs in the metric. A constant one gets the median cost."""
        scale = (self.raw[:, self.problem.season :] - self.raw[:, : -self.problem.season]).abs().nanmean(1)
        scale = torch.where(scale > 0, scale, self.raw.diff().abs().nanmean(1))
        weight = 1 / scale if self.problem.scaled else torch.ones_like(scale)
        return torch.where(scale > 0, weight, weight[scale > 0].nanmedian().nan_to_num())
