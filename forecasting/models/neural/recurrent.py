"""Training and prediction for the LSTM and the GRU."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from forecasting.models.contract import LEVELS, Problem, State
from forecasting.models.device import batch_size
from forecasting.models.features.encoding import Encoding
from forecasting.models.features.inputs import predict_windows
from forecasting.models.features.sampler import Examples, Sampler
from forecasting.models.features.windows import Windows
from forecasting.models.neural.network import RIDGE, Network
from forecasting.models.neural.training import assign_weights, descend, shuffled_batches
from forecasting.models.parameters import RecurrentParameters
from forecasting.models.tabular.ridge import apply_ridge, fit_ridge
from forecasting.panel.panel import Panel

Cell = type[nn.LSTM | nn.GRU]

_BATCH = 256
_SMALLEST_BATCH, _BATCHES_PER_POOL = 32, 8
"""A small pool of windows gets smaller batches."""
_STEPS = 8
"""Steps drawn per window."""
_UPDATES = 300
"""At an effort of 1."""
_RESUMED_SHARE = 0.8
"""The final fit starts from trained weights, and runs for this share of the updates that were useful before."""
_PASSES = 3
"""Each window of the pool is seen about this often."""
_POOL_CELLS, _CELLS_PER_STEP = 30_000_000, 40
"""Bounds the memory of the pool."""
_CELLS_PER_PREDICTED_STEP = 600
"""In all the layers that a step passes through. Batches that are sized by it stay in a CPU's cache."""
_RIDGE_WINDOWS, _RIDGE_STEPS = 5000, 4
_SCARCE = 3000
"""With fewer observations than this the network cannot find a linear pattern itself, and starts from the ridge."""
_CHECKPOINTS = (1 / 6, 1 / 3, 2 / 3, 1)
"""The shares of the training after which the weights are kept."""
_TIE = 0.01
"""Losses this close go to the longer training, since the final fit has more data."""

_WEIGHT_DECAY, _TOTAL_DECAY = 0.4, 200
"""A long training gets less decay in each update, so that their sum stays within the total."""


def _on_ridge(windows: Windows, state: State) -> Windows:
    """With a ridge in the state, its forecast becomes a guide, which the network corrects."""
    if "ridge" not in state:
        return windows
    base = apply_ridge(torch.tensor(state["ridge"], device=windows.guides.device), windows)
    return windows.with_guide(RIDGE, base)


def _loss(network: Network, examples: Examples, levels: Tensor, random: torch.Generator | None = None) -> Tensor:
    """The weighted pinball loss."""
    errors = examples.target[..., None] - network(examples.windows, random)
    slopes = (levels - (errors < 0).float()) * examples.weight[..., None]
    return (errors * slopes).mean()


def _train(network: Network, examples: Examples, updates: int, rate: float, sampler: Sampler) -> Tensor:
    """The running average of the weights at each checkpoint."""
    device, count = sampler.history.device, len(examples.target)
    levels = torch.tensor(LEVELS, device=device)
    random = torch.Generator(device).manual_seed(int(sampler.random.integers(2**31)))
    size = min(_BATCH, max(_SMALLEST_BATCH, count // _BATCHES_PER_POOL))
    batches = shuffled_batches(count, size, updates, sampler.random, device)

    def loss_of(positions: Tensor) -> Tensor:
        return _loss(network, examples.take(positions), levels, random)

    decay = min(_WEIGHT_DECAY, _TOTAL_DECAY / updates)
    checkpoints: list[Tensor] = []
    for done, average in enumerate(descend(network, loss_of, batches, rate, decay), 1):
        checkpoints += [average.clone() for share in _CHECKPOINTS if math.ceil(share * updates) == done]
    return torch.stack(checkpoints)


@torch.no_grad()
def _resume(network: Network, start: State, later: Examples | None, device: str) -> float:
    """Early stopping after the fact: load the checkpoint that does best on later data, and return its share."""
    checkpoints, levels = torch.tensor(start["checkpoints"], device=device), torch.tensor(LEVELS, device=device)
    if later:
        later = later._replace(windows=_on_ridge(later.windows, start))
    losses = []
    for checkpoint, share in zip(checkpoints, _CHECKPOINTS, strict=True):
        assign_weights(network, checkpoint)
        losses.append((float(_loss(network, later, levels)) if later else 1) * (1 - _TIE * share))
    best = int(np.argmin(losses))
    assign_weights(network, checkpoints[best])
    return _CHECKPOINTS[best]


def fit(
    cell: Cell, panel: Panel, problem: Problem, parameters: RecurrentParameters, device: str, start: State | None
) -> State:
    sampler = Sampler(panel, problem, parameters, device, start)
    start = sampler.start
    # Longer training on few observations only memorises them.
    supported = 10 + 0.7 * sampler.observations**0.6
    updates = parameters.steps or int(min(_UPDATES * problem.effort**1.6, supported))
    state = sampler.to_state()
    if (start or state)["observations"][0] < _SCARCE:
        state["ridge"] = fit_ridge(sampler.draw(_RIDGE_WINDOWS, _RIDGE_STEPS), sampler.observations).cpu().numpy()
    like = _on_ridge(sampler.draw(1, 1).windows, state)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(parameters.seed)
        network = Network(cell, like, problem, sampler.encoding, parameters).to(device)
    if start:
        updates = math.ceil(
            _RESUMED_SHARE * updates * _resume(network, start, sampler.later_than(start, _STEPS), device)
        )
    largest_pool = _POOL_CELLS // (sampler.history.span + _CELLS_PER_STEP * _STEPS)
    examples = sampler.draw(min(updates * _BATCH // _PASSES, largest_pool), _STEPS)
    examples = examples._replace(windows=_on_ridge(examples.windows, state))
    checkpoints = _train(network, examples, updates, parameters.learning_rate, sampler)
    return state | {"checkpoints": checkpoints.cpu().numpy()}


def predict(
    cell: Cell, state: State, panel: Panel, problem: Problem, parameters: RecurrentParameters, device: str
) -> np.ndarray:
    networks: list[Network] = []

    def quantiles_of(windows: Windows) -> Tensor:
        windows = _on_ridge(windows, state)
        if not networks:
            # In float64 the result depends neither on the batch nor on the device's kernels.
            networks.append(Network(cell, windows, problem, Encoding.from_state(state), parameters).to(device).double())
            assign_weights(networks[0], torch.tensor(state["checkpoints"][-1], device=device))
        positions = torch.arange(len(windows.level), device=device)
        parts = positions.split(batch_size(_CELLS_PER_PREDICTED_STEP * problem.reach, device))
        return torch.cat([networks[0](windows.take(part)) for part in parts])

    return predict_windows(state, panel, problem, parameters, device, quantiles_of)
