"""The one sampler of training windows, which feeds every learned model."""

from math import ceil
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from forecasting.errors import DataRefused
from forecasting.models.contract import Problem, State
from forecasting.models.device import batch_size
from forecasting.models.features.covariate_choices import choose_encoding
from forecasting.models.features.features import build_features
from forecasting.models.features.history import History
from forecasting.models.features.inputs import CELLS_PER_STEP, Inputs, with_chosen_transform
from forecasting.models.features.windows import FeatureNames, Windows
from forecasting.models.parameters import WindowParameters
from forecasting.panel.panel import Panel

_RECENCY = 1.25
"""An origin's age is a uniform share of the series' length to this power, which favours recent origins."""
_FEWEST_WINDOWS = 256
"""Above this count, no more windows are drawn than would hold each (origin, step) pair twice."""
_CYCLES = 10
"""A long season has come round often once the history holds this many."""
_FEWEST_ROWS, _ROWS_PER_OBSERVATION = 4000, 4
_DEAR_SPAN, _STEP_SPACING = 150, 3
"""From this context on a window gives more steps, if they still lie so many periods apart."""
_LATER_WINDOWS = 3000
_TARGET_LIMIT = 100
"""Scaled targets are clipped at this size."""
_TYPICAL_WEIGHT, _WEIGHT_RANGE, _WEIGHT_POWER = 0.9, (1e-3, 2), 0.75
"""Weights are divided by this quantile of theirs, clipped and flattened, so that a few windows cannot dominate."""


class Examples(NamedTuple):
    windows: Windows
    target: Tensor
    """(windows, steps), scaled as the windows are."""
    weight: Tensor
    """(windows, steps): brings the training loss near the metric. 0 where the target is missing."""

    def take(self, positions: Tensor) -> Self:
        target, weight = (part.index_select(0, positions) for part in (self.target, self.weight))
        return type(self)(self.windows.take(positions), target, weight)


def _worth_learning(names: FeatureNames, history: History) -> FeatureNames:
    """Without the volatility of a long season that has seldom come round: it would only tell a window's date."""
    length = history.values.shape[1]
    rare = {f"season_{season}:volatility" for season in history.problem.long_seasons if length < _CYCLES * season}
    return names.model_copy(update={"known": tuple(name for name in names.known if name not in rare)})


class Sampler:
    """Draws (series, origin) pairs with their features and targets. Its cost follows the number drawn."""

    def __init__(
        self, panel: Panel, problem: Problem, parameters: WindowParameters, device: str, start: State | None
    ) -> None:
        problem = with_chosen_transform(problem, parameters)
        self.encoding = choose_encoding(panel, problem, parameters)
        self.start: State | None = None
        """The earlier state, if training can go on from it. A covariate that has begun to vary needs a fresh model."""
        self.names: FeatureNames | None = None
        """Those of `start`, or else all that the first draw finds."""
        if start and (earlier := Inputs.from_state(start, problem)).encoding.channels() == self.encoding.channels():
            self.start, self.encoding, self.names = start, earlier.encoding, earlier.names
        self.history = History(panel, problem, self.encoding, device)
        self.random = np.random.default_rng([parameters.seed, panel.length])
        seen = ~np.isnan(panel.target)
        self.observations = int(seen.sum())
        begins = seen.argmax(axis=1)
        self.ends = np.where(seen.any(axis=1), panel.length - seen[:, ::-1].argmax(axis=1), 0)
        """(series,): the period after the last observation."""
        self.first_origins = begins + np.clip((self.ends - begins) // 4, 1, max(problem.season, 4) * 2)
        """(series,): two seasons after the first observation, or a quarter of the way through a short series."""
        self.error_costs = self.history.error_costs()
        if not (self.ends > self.first_origins).any():
            raise DataRefused("No series has two observations to learn from. Use seasonal_naive until one has.")

    def to_state(self) -> State:
        """The model's inputs, and how much it has learned from."""
        counts = {"length": self.history.values.shape[1], "observations": self.observations}
        first = torch.zeros(1, dtype=torch.int64, device=self.history.device)
        names = self.names or self._windows(first, first + 1, first[:, None]).names
        return Inputs(self.encoding, names).to_state() | {name: np.array([count]) for name, count in counts.items()}

    def draw(self, count: int, steps: int) -> Examples:
        """Up to `count` windows of `steps` steps each."""
        return self._draw(count, steps, self.first_origins)

    def affordable(self, rows: float) -> int:
        """A default budget of table rows, cut to what the data can fill. More would only repeat the observations."""
        return int(min(rows, max(_FEWEST_ROWS, _ROWS_PER_OBSERVATION * self.observations)))

    def draw_rows(self, rows: int, steps: int) -> Examples:
        """About so many (window, step) pairs. A long context is dear, so such a window gives twice the `steps`."""
        reach = self.history.problem.reach
        steps *= 2 if self.history.span >= _DEAR_SPAN and reach >= _STEP_SPACING * 2 * steps else 1
        return self.draw(ceil(rows / min(steps, reach)), steps)

    def later_than(self, start: State, steps: int) -> Examples | None:
        """Windows that lie after all that `start` learned from: they show when its training should have stopped."""
        first_origins = np.maximum(self.first_origins, start["length"])
        return self._draw(_LATER_WINDOWS, steps, first_origins) if (self.ends > first_origins).any() else None

    def _draw(self, count: int, steps: int, first_origins: np.ndarray) -> Examples:
        history, lengths = self.history, (self.ends - first_origins).clip(min=0)
        reach = min(history.problem.reach, int(lengths.max()))
        steps = min(steps, reach)
        count = min(count, max(_FEWEST_WINDOWS, 2 * int(lengths.sum()) * reach // steps))
        # A long series is drawn more often, but less than in proportion, since the metric counts each series once.
        chances = np.sqrt(lengths)
        rows = np.sort(self.random.choice(len(lengths), count, p=chances / chances.sum()))
        ends = self.ends[rows]
        origins = ends - 1 - (self.random.random(count) ** _RECENCY * lengths[rows]).astype(np.int64)
        # The steps are evenly spaced, from a random start, over as much of the reach as has been observed.
        reaches = np.minimum(np.maximum(ends - origins, steps), reach)[:, None]
        offsets = ((np.arange(steps) + self.random.random((count, 1))) * reaches / steps).astype(np.int64)
        # Windows near the end crowd their steps onto the same few periods, so they count for less.
        shares = np.minimum((ends - origins) / reach, 1) ** 0.5

        row, origin, step, end, share = (
            torch.tensor(part, device=history.device) for part in (rows, origins, offsets, ends, shares)
        )
        windows = self._windows(row, origin, step)
        truth = history.at(row[:, None], origin[:, None] + step, end[:, None])
        target = (truth - windows.level[:, None]) / windows.scale[:, None]
        weight = (self._weights(windows, row) * share)[:, None] * ~target.isnan()
        weight = weight / weight.mean().clamp(min=1e-12)
        return Examples(windows, target.nan_to_num().clamp(-_TARGET_LIMIT, _TARGET_LIMIT).float(), weight.float())

    def _windows(self, rows: Tensor, origins: Tensor, steps: Tensor) -> Windows:
        history = self.history
        channels = 1 + history.future.shape[1] + history.past.shape[1]
        # Building the features holds about four copies of each context.
        size = batch_size(4 * history.span * channels + CELLS_PER_STEP * steps.shape[1], history.device)
        batches = zip(rows.split(size), origins.split(size), steps.split(size), strict=True)
        windows = Windows.concat([build_features(history, *batch) for batch in batches])
        self.names = self.names or _worth_learning(windows.names, history)
        return windows.only(self.names)

    def _weights(self, windows: Windows, rows: Tensor) -> Tensor:
        """(windows,): what a scaled error of 1 costs in the metric."""
        restore = self.history.restore
        unit = (restore(windows.level + windows.scale) - restore(windows.level)).nan_to_num()
        weight = unit * self.error_costs[rows]
        typical = weight[weight > 0].quantile(_TYPICAL_WEIGHT) if (weight > 0).any() else 1.0
        return (weight / typical).clamp(*_WEIGHT_RANGE) ** _WEIGHT_POWER
