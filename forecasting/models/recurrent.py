"""Training and prediction for the LSTM and the GRU."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from forecasting.data.panel import Panel
from forecasting.models.contract import LEVELS, Problem, State
from forecasting.models.encoding import Encoding
from forecasting.models.families import RecurrentParameters
from forecasting.models.features import Windows
from forecasting.models.network import Network
from forecasting.models.windows import Examples, Sampler, predict_windows

Cell = type[nn.LSTM | nn.GRU]

_BATCH = 256
_STEPS = 8
_CHECKS = 8


def _loss(network: Network, examples: Examples, levels: Tensor) -> Tensor:
    errors = examples.target[..., None] - network(examples.windows)
    slopes = (levels - (errors < 0).float()) * examples.weight[..., None]
    return (errors * slopes).mean()


@torch.no_grad()
def _assign(network: Network, vector: Tensor) -> None:
    """Copy, where torch would alias: cuDNN needs the recurrent weights to stay in its own block."""
    weights = list(network.parameters())
    for weight, part in zip(weights, vector.split([weight.numel() for weight in weights]), strict=True):
        weight.copy_(part.view_as(weight))


def _train(
    network: Network, examples: Examples, later: Examples | None, updates: int, rate: float, sampler: Sampler
) -> tuple[Tensor, int]:
    """The running average of the weights where it did best on `later`, and the updates made until then.

    AdamW is spelt out on one flat vector: importing torch.optim takes longer than a small fit.
    """
    weights, device = list(network.parameters()), examples.target.device
    vector = parameters_to_vector(weights).detach()
    average, momentum, variance = vector.clone(), torch.zeros_like(vector), torch.zeros_like(vector)
    levels, count = torch.tensor(LEVELS, device=device), len(examples.target)
    batch = min(_BATCH, max(32, count // 8))
    order = np.concatenate([sampler.random.permutation(count) for _ in range(-(-updates * batch // count))])
    batches = torch.tensor(order[: updates * batch], device=device).view(updates, batch)
    best = torch.inf, average, updates
    for done, positions in enumerate(batches, 1):
        gradient = parameters_to_vector(torch.autograd.grad(_loss(network, examples.take(positions), levels), weights))
        gradient /= gradient.norm().clamp(min=1)
        momentum.lerp_(gradient, 0.1)
        variance.lerp_(gradient.square(), 0.02)
        pace = rate * min(done / 20, 1, 0.1 + 2 * (1 - done / updates))
        size = (variance / (1 - 0.98**done)).sqrt_().add_(1e-8)
        vector.mul_(1 - 0.05 * pace).addcdiv_(momentum, size, value=-pace / (1 - 0.9**done))
        average.lerp_(vector, min(1, 8 / done))
        if later and (updates - done) % max(1, updates // _CHECKS) == 0:
            _assign(network, average)
            with torch.no_grad():
                loss = float(_loss(network, later, levels))
            if loss < best[0] * 1.003:
                best = min(loss, best[0]), average.clone(), done
        _assign(network, vector)
    return best[1:]


def fit(
    cell: Cell,
    panel: Panel,
    problem: Problem,
    parameters: RecurrentParameters,
    device: str,
    start: State | None,
) -> State:
    sampler = Sampler(panel, problem, parameters, device, start)
    updates = parameters.steps or int(min(350 * problem.effort, 40 + 3 * sampler.observations**0.5))
    count = min(updates * _BATCH // 3, 40_000_000 // (sampler.history.span + 40 * _STEPS))
    if start:
        examples, later = sampler.draw(count, _STEPS), None
        updates = min(updates, int(start["updates"][0]))
    else:
        examples, later = sampler.split(count, _STEPS)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(parameters.seed)
        network = Network(cell, examples.windows, problem, sampler.encoding, parameters).to(device)
    if start:
        _assign(network, torch.tensor(start["weights"], device=device))
    weights, updates = _train(network, examples, later, updates, parameters.learning_rate, sampler)
    return sampler.encoding.to_state() | {"weights": weights.cpu().numpy(), "updates": np.array([updates])}


def predict(
    cell: Cell, state: State, panel: Panel, problem: Problem, parameters: RecurrentParameters, device: str
) -> np.ndarray:
    networks: list[Network] = []

    def quantiles_of(windows: Windows) -> Tensor:
        if not networks:
            # In float64 the result depends neither on the batch nor on the device's kernels.
            networks.append(Network(cell, windows, problem, Encoding.from_state(state), parameters).to(device).double())
            _assign(networks[0], torch.tensor(state["weights"], device=device))
        return networks[0](windows)

    return predict_windows(state, panel, problem, parameters, device, quantiles_of)
