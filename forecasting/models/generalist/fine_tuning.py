"""The family: the pretrained network, trained a little further on the user's series. It reads no covariates."""

from collections.abc import Iterator
from math import ceil
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor

from forecasting.models.contract import LEVELS, MEDIAN, Problem, State
from forecasting.models.device import batch_size
from forecasting.models.generalist.curves import CYCLES
from forecasting.models.generalist.mixer import Mixer, relative_loss
from forecasting.models.generalist.window_views import LONG_RUN, View, view_examples, view_windows
from forecasting.models.levels import normal_scores
from forecasting.models.neural.training import assign_weights, descend, shuffled_batches
from forecasting.models.parameters import GeneralistParameters
from forecasting.panel.panel import Panel

WEIGHTS = Path(__file__).with_name("weights.safetensors")

_UPDATES = 64
"""At an effort of 1. Little data gets fewer: the square root of its observations."""
_TUNED_SHARE = 0.5
"""The weights kept lie this far from the pretrained ones toward the tuned ones, which have memorised some chance."""
_BATCH, _STEPS, _PASSES = 96, 4, 2
"""Windows in a batch, steps drawn per window, and about how often each window is seen."""
_LEAST_HISTORY = 4
"""A training window has this many observations before its origin."""
_CELLS_PER_STEP = 64
"""For sizing batches: about how many numbers a step needs at once, in units of a period of history."""


def _seasons(problem: Problem) -> tuple[int, ...]:
    """The network reads up to two."""
    return tuple(season for season in (problem.season, *problem.long_seasons) if season > 1)[:2]


def _network(weights: np.ndarray, like: View) -> Mixer:
    with torch.random.fork_rng(devices=[]):
        network = Mixer(like).to(like.level.device, like.level.dtype)
    assign_weights(network, torch.tensor(weights, device=like.level.device))
    return network


def _draw(panel: Panel, problem: Problem, count: int, random: np.random.Generator, device: str) -> tuple[View, Tensor]:
    """Up to `count` windows with their truths. Each series is drawn by the square root of its length."""
    seen = ~np.isnan(panel.target)
    ends = panel.length - seen[:, ::-1].argmax(axis=1)
    lengths = np.where(seen.any(axis=1), ends - seen.argmax(axis=1) - _LEAST_HISTORY, 0).clip(min=0)
    rows = random.choice(panel.series, count, p=np.sqrt(lengths) / np.sqrt(lengths).sum())
    origins = ends[rows] - 1 - (random.random(count) * lengths[rows]).astype(np.int64)
    reaches = np.minimum(ends[rows] - origins, problem.reach)[:, None]
    steps = ((np.arange(_STEPS) + random.random((count, 1))) * reaches / _STEPS).astype(np.int64)
    drawn, rows = np.unique(rows, return_inverse=True)
    values, row, origin, step = (
        torch.tensor(part, device=device) for part in (panel.target[drawn], rows, origins, steps)
    )
    return view_examples(values, row, origin, step, _seasons(problem))


def fit(panel: Panel, problem: Problem, parameters: GeneralistParameters, device: str, start: State | None) -> State:
    """Always from the pretrained weights. The state holds all its own, so a stored model outlives the package's."""
    weights = load_file(WEIGHTS)["weights"].astype(np.float32)
    usable = int(((~np.isnan(panel.target)).sum(axis=1) - _LEAST_HISTORY).clip(min=0).sum())
    updates = ceil(min(_UPDATES * problem.effort, usable**0.5)) if parameters.steps is None else parameters.steps
    if not (updates and usable):
        return {"weights": weights}
    random = np.random.default_rng([parameters.seed, panel.length])
    view, truth = _draw(panel, problem, updates * _BATCH // _PASSES, random, device)
    if not len(truth):
        return {"weights": weights}
    network = _network(weights, view)

    def loss_of(positions: Tensor) -> Tensor:
        return relative_loss(network(view.take(positions)), truth[positions])

    batches = shuffled_batches(len(truth), _BATCH, updates, random, device)
    *_, trained = descend(network, loss_of, batches, parameters.learning_rate, decay=0)
    return {"weights": weights + _TUNED_SHARE * (trained.cpu().numpy() - weights)}


def _views(panel: Panel, problem: Problem, device: str) -> Iterator[View]:
    """From the origin, for one batch of series after another."""
    seasons = _seasons(problem)
    target = panel.target[:, -max(LONG_RUN, (CYCLES + 1) * max(seasons, default=1)) :]
    size = batch_size(target.shape[1] + _CELLS_PER_STEP * problem.reach, device)
    for first in range(0, panel.series, size):
        values = torch.tensor(target[first : first + size], device=device)
        rows = torch.arange(len(values), device=device)
        steps = torch.arange(problem.reach, device=device).expand(len(values), -1)
        yield view_windows(values, rows, torch.full_like(rows, values.shape[1]), steps, seasons)


def _within_reason(quantiles: np.ndarray, target: np.ndarray) -> np.ndarray:
    """No wider than a normal distribution whose deviation is the series' whole range, or more past a short history.

    The first move after a long flat stretch is vast in the network's unit, and would else get tails to match.
    """
    observations = (~np.isnan(target)).sum(axis=1, keepdims=True)
    extent = np.nanmax(target, axis=1, keepdims=True) - np.nanmin(target, axis=1, keepdims=True)
    deviation = extent * np.sqrt(1 + np.arange(1, quantiles.shape[1] + 1) / observations)
    limit, median = deviation[..., None] * np.abs(normal_scores(LEVELS)), quantiles[..., MEDIAN, None]
    return quantiles.clip(median - limit, median + limit)


@torch.no_grad()
def predict(state: State, panel: Panel, problem: Problem, parameters: GeneralistParameters, device: str) -> np.ndarray:
    network, batches = None, [np.empty((0, problem.reach, len(LEVELS)))]
    for view in _views(panel, problem, device):
        network = network or _network(state["weights"], view)
        # Computed in float64 and then rounded, the result depends neither on the batch nor on the device's kernels.
        scaled = network(view).float()
        batches.append((view.level[:, None, None] + view.unit[:, None, None] * scaled).cpu().numpy())
    return _within_reason(np.concatenate(batches), panel.target)
