"""The one sampler that feeds every learned model, and its counterpart for prediction."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from forecasting.errors import DataRefused
from forecasting.models.contract import LEVELS, MEDIAN, Problem, State
from forecasting.models.device import batch_size
from forecasting.models.features.encoding import Encoding
from forecasting.models.features.features import Windows, build_features
from forecasting.models.features.history import History
from forecasting.models.parameters import WindowParameters
from forecasting.panel.panel import Panel

_CELLS_PER_STEP = 24
_LEAN = 1.25
_OPTIMISM = 70
_LOG_HEADROOM = 1.0
"""How far a forecast may pass its series' peak on the log scale, where a small error is a vast one."""


class Examples(NamedTuple):
    windows: Windows
    target: Tensor
    """(windows, steps), scaled as the windows are."""
    weight: Tensor
    """(windows, steps): brings the training loss near the metric. 0 where the target is missing."""

    def take(self, positions: Tensor) -> Self:
        windows = Windows(*(part.index_select(0, positions) for part in self.windows))
        return type(self)(windows, self.target.index_select(0, positions), self.weight.index_select(0, positions))


def _transformed(problem: Problem, parameters: WindowParameters) -> Problem:
    if parameters.log is None:
        return problem
    offset = (problem.log_offset or 1.0) if parameters.log and problem.nonnegative else None
    return problem.model_copy(update={"log_offset": offset})


def _batch(history: History, steps: int) -> int:
    channels = 1 + history.future.shape[1] + history.past.shape[1]
    return batch_size(4 * history.span * channels + _CELLS_PER_STEP * steps, history.device)


class Sampler:
    """Draws (series, origin) pairs, with a lean toward recent origins. Its cost follows the number drawn."""

    def __init__(
        self, panel: Panel, problem: Problem, parameters: WindowParameters, device: str, start: State | None
    ) -> None:
        self.encoding, self.start = Encoding.learn(panel, parameters), None
        # A covariate that first varies after `start` was fitted needs a fresh model.
        if start and (earlier := Encoding.from_state(start)).inputs() == self.encoding.inputs():
            self.encoding, self.start = earlier, start
        self.history = History(panel, _transformed(problem, parameters), self.encoding, device)
        self.random = np.random.default_rng([parameters.seed, panel.length])
        seen = ~np.isnan(panel.target)
        self.observations = int(seen.sum())
        first = seen.argmax(axis=1)
        self.ends = np.where(seen.any(axis=1), panel.length - seen[:, ::-1].argmax(axis=1), 0)
        self.firsts = first + np.clip((self.ends - first) // 4, 1, max(problem.season, 4) * 2)
        self.importance = self.history.importance()
        if not (self.ends > self.firsts).any():
            raise DataRefused("No series has two observations to learn from. Use seasonal_naive until one has.")

    def to_state(self) -> State:
        counts = {"length": self.history.values.shape[1], "observations": self.observations}
        return self.encoding.to_state() | {name: np.array([count]) for name, count in counts.items()}

    def draw(self, count: int, steps: int) -> Examples:
        """Up to `count` windows of `steps` steps each."""
        return self._draw(count, steps, self.firsts)

    def later_than(self, start: State, steps: int) -> Examples | None:
        """Windows that lie after all that `start` learned from: they show when its training should have stopped."""
        firsts = np.maximum(self.firsts, start["length"])
        return self._draw(3000, steps, firsts) if (self.ends > firsts).any() else None

    def _draw(self, count: int, steps: int, firsts: np.ndarray) -> Examples:
        history, ends, lengths = self.history, self.ends, (self.ends - firsts).clip(min=0)
        reach = min(history.problem.reach, int(lengths.max()))
        steps = min(steps, reach)
        count = min(count, max(256, 2 * int(lengths.sum()) * reach // steps))
        chances = np.sqrt(lengths)
        rows = np.sort(self.random.choice(len(ends), count, p=chances / chances.sum()))
        origins = ends[rows] - 1 - (self.random.random(count) ** _LEAN * lengths[rows]).astype(np.int64)
        reaches = np.minimum(np.maximum(ends[rows] - origins, steps), reach)[:, None]
        offsets = ((np.arange(steps) + self.random.random((count, 1))) * reaches / steps).astype(np.int64)
        share = np.minimum((ends[rows] - origins) / reach, 1) ** 0.5

        row, origin, step, end, shares = (
            torch.tensor(part, device=history.device) for part in (rows, origins, offsets, ends[rows], share)
        )
        size = _batch(history, steps)
        parts = (
            build_features(history, *part) for part in zip(*(x.split(size) for x in (row, origin, step)), strict=True)
        )
        windows = Windows(*map(torch.cat, zip(*parts, strict=True)))
        truth = history.at(row[:, None], origin[:, None] + step, end[:, None])
        target = (truth - windows.level[:, None]) / windows.scale[:, None]

        unit = (history.restore(windows.level + windows.scale) - history.restore(windows.level)).nan_to_num()
        weight = unit * self.importance[row]
        typical = weight[weight > 0].quantile(0.9) if (weight > 0).any() else 1.0
        weight = ((weight / typical).clamp(1e-3, 2) ** 0.75 * shares)[:, None] * ~target.isnan()
        weight = weight / weight.mean().clamp(min=1e-12)
        return Examples(windows, target.nan_to_num().clamp(-100, 100).float(), weight.float())


def predict_windows(
    state: State,
    panel: Panel,
    problem: Problem,
    parameters: WindowParameters,
    device: str,
    quantiles_of: Callable[[Windows], Tensor],
) -> np.ndarray:
    """Quantiles in the target's units, from a function that gives scaled ones (windows, steps, LEVELS)."""
    encoding, problem = Encoding.from_state(state), _transformed(problem, parameters)
    quantiles = np.empty((panel.series, problem.reach, len(LEVELS)))
    # Errors on the few observations that a model has learned from understate those on new ones.
    widening = (1 + _OPTIMISM / max(int(state["observations"][0]), 30)) ** 0.5
    size = batch_size(panel.length + _CELLS_PER_STEP * problem.reach, device)
    for first in range(0, panel.series, size):
        part = panel.select(np.arange(first, min(first + size, panel.series)))
        history = History(part, problem, encoding, device)
        rows = torch.arange(part.series, device=device)
        steps = torch.arange(problem.reach, device=device).expand(part.series, -1)
        windows = build_features(history, rows, torch.full_like(rows, part.length), steps)
        with torch.no_grad():
            scaled = quantiles_of(windows).float()
        median = scaled[..., MEDIAN, None]
        scaled = median + widening * (scaled - median)
        values = windows.level[:, None, None] + windows.scale[:, None, None] * scaled
        if problem.log_offset is not None:
            values = values.minimum(history.values.nan_to_num().amax(1)[:, None, None] + _LOG_HEADROOM)
        quantiles[first : first + size] = history.restore(values).cpu().numpy()
    return quantiles
