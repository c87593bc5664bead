"""What a model that learns from windows knows about its inputs, and prediction from exactly those."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from forecasting.models.contract import LEVELS, MEDIAN, Problem, State, pack
from forecasting.models.device import batch_size
from forecasting.models.features.encoding import Encoding
from forecasting.models.features.features import build_features
from forecasting.models.features.format_1_names import format_1_names
from forecasting.models.features.history import History, restore_target
from forecasting.models.features.windows import FeatureNames, Windows
from forecasting.models.parameters import WindowParameters
from forecasting.models.recent_results import fingerprint, shared_by_members
from forecasting.panel.panel import Panel

CELLS_PER_STEP = 24
"""About how many features a step has, for sizing batches."""
_OPTIMISM, _FEWEST_OBSERVATIONS = 70, 30
"""Errors on the n observations that a model learned from understate new ones. Variances grow by _OPTIMISM / n."""
_LOG_HEADROOM = 1.0
"""How far a forecast may pass its series' peak on the log scale, where a small error is a vast one."""


class Inputs(NamedTuple):
    """How covariates become numbers, and the features that the model is fed, in order."""

    encoding: Encoding
    names: FeatureNames

    def to_state(self) -> State:
        return self.encoding.to_state() | {"features": pack(self.names.model_dump_json().encode())}

    @classmethod
    def from_state(cls, state: State, problem: Problem) -> Self:
        encoding = Encoding.from_state(state)
        if "features" not in state:
            return cls(encoding, format_1_names(problem, encoding))
        return cls(encoding, FeatureNames.model_validate_json(state["features"].tobytes()))


def with_chosen_transform(problem: Problem, parameters: WindowParameters) -> Problem:
    """The problem under a candidate's own `log`, where it sets one."""
    if parameters.log is None:
        return problem
    offset = (problem.log_offset or 1.0) if parameters.log and problem.nonnegative else None
    return problem.model_copy(update={"log_offset": offset})


class _LastWindows(NamedTuple):
    windows: Windows
    """One for each series, from its origin."""
    peaks: Tensor
    """(series,): the highest value so far, on the scale on which models learn."""


def _shared_last_windows(panel: Panel, problem: Problem, encoding: Encoding, device: str) -> _LastWindows:
    """Members share them where all that `History` reads is the same."""

    def build() -> _LastWindows:
        history, rows = History(panel, problem, encoding, device), torch.arange(panel.series, device=device)
        steps = torch.arange(problem.reach, device=device).expand(panel.series, -1)
        windows = build_features(history, rows, torch.full_like(rows, panel.length), steps)
        return _LastWindows(windows, history.values.nan_to_num().amax(1))

    covariates = panel.future | panel.past
    settings = f"{problem.model_dump_json()}{encoding.model_dump_json()}{device}{panel.times.dtype}{list(covariates)}"
    arrays = [panel.target, *covariates.values(), encoding.numbers(panel), encoding.codes(panel), panel.times.asi8]
    return shared_by_members(lambda: fingerprint(settings, arrays), build)


def predict_windows(
    state: State,
    panel: Panel,
    problem: Problem,
    parameters: WindowParameters,
    device: str,
    quantiles_of: Callable[[Windows], Tensor],
) -> np.ndarray:
    """Quantiles in the target's units, from a function that gives scaled ones (windows, steps, LEVELS)."""
    inputs, problem = Inputs.from_state(state, problem), with_chosen_transform(problem, parameters)
    quantiles = np.empty((panel.series, problem.reach, len(LEVELS)))
    widening = (1 + _OPTIMISM / max(int(state["observations"][0]), _FEWEST_OBSERVATIONS)) ** 0.5
    size = batch_size(panel.length + CELLS_PER_STEP * problem.reach, device)
    for first in range(0, panel.series, size):
        part = panel.select(np.arange(first, min(first + size, panel.series)))
        windows, peaks = _shared_last_windows(part, problem, inputs.encoding, device)
        windows = windows.only(inputs.names)
        with torch.no_grad():
            scaled = quantiles_of(windows).float()
        median = scaled[..., MEDIAN, None]
        scaled = median + widening * (scaled - median)
        values = windows.level[:, None, None] + windows.scale[:, None, None] * scaled
        if problem.log_offset is not None:
            values = values.minimum(peaks[:, None, None] + _LOG_HEADROOM)
        quantiles[first : first + size] = restore_target(values, problem).cpu().numpy()
    return quantiles
