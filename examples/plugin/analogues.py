"""The method of analogues: what followed the earlier moments that were most like the present one."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from forecasting.models.contract import LEVELS, Problem, State
from forecasting.models.families import Family
from forecasting.models.parameters import Parameters
from forecasting.panel.panel import Panel


class AnalogueParameters(Parameters):
    window: int = Field(2, ge=1)
    """How many of the latest values are compared."""
    neighbours: int = Field(8, ge=2)


FAMILY = Family(module=__name__, parameters=AnalogueParameters, series_seconds=5e-4)


def _quantiles(values: np.ndarray, reach: int, parameters: AnalogueParameters) -> np.ndarray:
    window = parameters.window
    if len(values) > window + reach:
        stretches = sliding_window_view(values, window + reach)
        stretches = stretches[~np.isnan(stretches).any(axis=1)]
        distances = np.nansum(np.abs(stretches[:, :window] - values[-window:]), axis=1)
        nearest = stretches[distances.argsort(kind="stable")[: parameters.neighbours]]
        if len(nearest):
            return np.quantile(nearest[:, window:], LEVELS, axis=0).T
    return np.tile(np.nanquantile(values, LEVELS), (reach, 1))


def predict(state: State, panel: Panel, problem: Problem, parameters: AnalogueParameters, device: str) -> np.ndarray:
    return np.stack([_quantiles(values, problem.reach, parameters) for values in panel.target])
