"""The values of covariates from which their effects are counted."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

import numpy as np

from forecasting.panel.durations import periods_in
from forecasting.panel.panel import Panel

_USUAL_SPAN, _USUAL_PERIODS = timedelta(days=365), 24
"""What is usual is taken from this much of a series' history, and from this many periods at least."""
_OFTEN_ZERO = 1 / 3
"""A column that is zero so often, as a promotion is, counts from zero. One for open days is zero less often."""


def _commonest(ordered: np.ndarray) -> np.ndarray:
    """(series,): the value with the longest run in each sorted row."""
    positions = np.arange(ordered.shape[1])
    starts = np.where(np.diff(ordered, prepend=np.nan) != 0, positions, 0)
    runs = positions - np.maximum.accumulate(starts, axis=1)
    return ordered[np.arange(len(ordered)), runs.argmax(axis=1)]


def usual_values(known: Panel) -> dict[str, np.ndarray]:
    """By covariate, (series, 1): zero if it is often zero, else its median. For text, its commonest label."""
    first, usual = max(known.length - max(periods_in(_USUAL_SPAN, known), _USUAL_PERIODS), 0), {}
    for name, values in (known.future | known.past).items():
        ordered = np.sort(values[:, first : known.length], axis=1)
        counts = (~np.isnan(ordered)).sum(axis=1)
        # The lower median is a value that has occurred.
        median = ordered[np.arange(known.series), np.maximum(counts - 1, 0) // 2]
        number = np.where((ordered == 0).sum(axis=1) > _OFTEN_ZERO * counts, 0, median)
        usual[name] = (_commonest(ordered) if name in known.categorical else number)[:, None]
    return usual


def departures(values: np.ndarray, usual: np.ndarray, is_text: bool) -> np.ndarray:
    """How far each of a covariate's `values` lies from the `usual` one. For text, 1 if it is another label."""
    distances = np.nan_to_num(values - usual)
    return 1.0 * (distances != 0) if is_text else distances


def with_usual(known: Panel, usual: Mapping[str, np.ndarray], since: Mapping[str, int]) -> Panel:
    """The panel with the covariates of `since` at their `usual` values, each from that period on."""

    def changed(name: str, values: np.ndarray) -> np.ndarray:
        return np.where(np.arange(values.shape[1]) < since[name], values, usual[name]) if name in since else values

    future, past = (
        {name: changed(name, values) for name, values in role.items()} for role in (known.future, known.past)
    )
    return replace(known, future=future, past=past)
