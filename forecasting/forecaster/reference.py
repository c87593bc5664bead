"""A model's reference case: generated series, and what it made of them when it was saved. Loading repeats it."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from forecasting.errors import ForecastingError, Unavailable
from forecasting.panel.panel import Panel
from forecasting.panel.panel_file import load_panel, save_panel
from forecasting.versions import upgrades_since

Results = Mapping[str, np.ndarray]
"""Each (series, steps, n), by the part of the model that gave it."""

_PANEL, _RESULTS = "reference.arrow", "reference.safetensors"
_KEPT_STEPS = 32
_TREE_ROOM = 0.1
"""Rounding can tip a series into another leaf of a tree. One series may differ by this much more than the rest."""


def _kept(results: Results) -> dict[str, np.ndarray]:
    """Steps spread over the horizon, so that a long one makes no large file."""
    return {
        part: np.ascontiguousarray(values[:, :: 1 + values.shape[1] // _KEPT_STEPS]) for part, values in results.items()
    }


def reproduces(found: np.ndarray, expected: np.ndarray, panel: Panel, rounding: float) -> bool:
    """Whether the mean difference is within `rounding` times each series' standard deviation."""
    if found.shape != expected.shape:
        return False
    # A part that is far off the series' own scale is rounded on a scale of its own.
    scale = np.maximum(np.nanstd(panel.target, axis=1), expected.std(axis=(1, 2)))
    differences = np.abs(found - expected).mean(axis=(1, 2)) / scale
    return bool((differences <= rounding + _TREE_ROOM).all() and (differences > rounding).sum() <= 1)


def save_reference(folder: Path, panel: Panel, results: Results) -> None:
    save_panel(panel, folder / _PANEL)
    save_file(_kept(results), folder / _RESULTS)


def check_reference(
    folder: Path, run: Callable[[Panel], Results], rounding: Mapping[str, float], versions: dict[str, str]
) -> Panel:
    """The case's series, if `run` still gives its results. Else raises, naming what has changed since `versions`."""

    def refusal(fault: str) -> ForecastingError:
        if upgrades := upgrades_since(versions):
            cure = f"Changed since it was made: {', '.join(upgrades)}. Install the earlier versions, or retrain."
        else:
            cure = "No package that it records has changed. Use the environment and device that made it, or retrain."
        return ForecastingError(f"The model does not reproduce its reference forecast: {fault.rstrip('.')}. {cure}")

    try:
        panel = load_panel(folder / _PANEL)
        found = _kept(run(panel))
    except Unavailable:
        raise
    except Exception as error:
        raise refusal(str(error) if isinstance(error, ForecastingError) else repr(error)) from error
    expected = load_file(folder / _RESULTS)
    if changed := [part for part in found if not reproduces(found[part], expected[part], panel, rounding[part])]:
        raise refusal(f"the numbers of {' and '.join(changed)} differ")
    return panel
