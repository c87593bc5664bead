"""Replace outliers in the history by a rolling median, under the rule that suits each series."""

from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from forecasting.models.contract import Problem
from forecasting.models.device import batch_size
from forecasting.models.features.history import RunningMeans
from forecasting.panel.panel import Panel

_HALF_WIDTHS = (2, 5, 14)
"""Of the rolling medians that are tried, in periods."""
_THRESHOLDS = (8.0, 4.0)
"""An outlier lies this many median distances from the rolling median."""
_REQUIRED_GAIN = 0.98
"""A series is cleaned only if that brings its error below this share."""
_MEAN_CYCLES, _SKIPPED_CYCLES = 4, 2
"""A rule is judged by how well the mean of four cycles forecasts the third one after them.

A rolling median looks ahead, so a forecast of the very next cycle would be flattered.
"""


def _error(history: Tensor, truth: Tensor, season: int) -> Tensor:
    """(series,): how far the mean of the last cycles of `history` misses `truth`, from every origin.

    Series are laid out one phase to a row, so the season needs no model.
    """
    by_phase = [pad(part, (-part.shape[1] % season, 0), value=torch.nan) for part in (history, truth)]
    past, actual = (part.unflatten(1, (-1, season)).mT.flatten(0, 1) for part in by_phase)
    rows, origins = torch.arange(len(past))[:, None], torch.arange(past.shape[1]) - _SKIPPED_CYCLES
    misses = RunningMeans(past).mean(rows, origins - _MEAN_CYCLES, origins) - actual
    return misses.abs().view(len(truth), -1).nanmean(1)


def _cleaned(values: Tensor, season: int) -> Tensor:
    best, lowest = values, _REQUIRED_GAIN * _error(values, values, season)
    medians = {
        half: pad(values, (half, half), value=torch.nan).unfold(1, 2 * half + 1, 1).nanmedian(2).values
        for half in _HALF_WIDTHS
    }
    for half, threshold in product(_HALF_WIDTHS, _THRESHOLDS):
        distance = (values - medians[half]).abs()
        usual = torch.where(distance > 0, distance, torch.nan).nanmedian(1, keepdim=True).values
        outlying = distance > threshold * usual
        # The last values may be the start of a new level, which only later ones can tell.
        outlying[:, -2:] = False
        cleaned = torch.where(outlying, medians[half], values)
        error = _error(cleaned, values, season)
        best, lowest = torch.where((error < lowest)[:, None], cleaned, best), torch.fmin(error, lowest)
    return best


def without_outliers(panel: Panel, problem: Problem) -> Panel:
    """Window and threshold are those with the least backtest error on the untouched history; it may be none."""
    batches = torch.tensor(panel.target).split(batch_size(8 * panel.length, "cpu"))
    return replace(panel, target=np.concatenate([_cleaned(batch, problem.season).numpy() for batch in batches]))
