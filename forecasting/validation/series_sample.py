"""A few whole series that stand for all. The rules that need values, and not counts, judge these."""

import io
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from forecasting.panel.durations import periods_in, probation
from forecasting.panel.panel import TARGET, Panel, series_names
from forecasting.pipeline import HOLIDAYS

KEY_SEPARATOR = "\x1f"
"""Joins a series' ids into one text. Unlike a slash, it is in no id."""
MOST_SERIES, FEWEST_SERIES, CELLS = 200, 12, 200_000
"""The sample has as many series as fit into CELLS, within these limits."""
_SPAN, _FEWEST_PERIODS, _MOST_PERIODS = timedelta(days=500), 200, 50_000
"""Its history reaches well beyond the same date last year."""
_KEPT_PROBATIONS = 4
"""The baseline keeps this many times the probation of the sample's values."""


def series_keys(panel: Panel) -> np.ndarray:
    return series_names(panel.ids, KEY_SEPARATOR)


def sample_of(panels: Sequence[Panel]) -> Panel:
    """The series with the lowest hashes of their ids. So the sample of the shards' samples is the sample of all."""
    whole = Panel.concat(panels)
    periods = min(whole.length, int(np.clip(periods_in(_SPAN, whole), _FEWEST_PERIODS, _MOST_PERIODS)))
    count = int(np.clip(CELLS // periods, FEWEST_SERIES, MOST_SERIES))
    order = np.lexsort([pd.util.hash_array(series_keys(whole).astype(object)), whole.status() == "retired"])
    chosen, first = whole.select(np.sort(order[:count])), whole.length - periods
    return replace(
        chosen,
        times=chosen.times[first:],
        target=chosen.target[:, first:],
        static=chosen.static[[]],
        future={name: values[:, first:] for name, values in chosen.future.items()},
        past={name: values[:, first:] for name, values in chosen.past.items()},
        masked=None,
        presence=None,
        earlier={},
    )


class RecentValues(NamedTuple):
    """The end of the sample's history and its future covariates, which the next delivery should repeat."""

    series: np.ndarray
    times: np.ndarray
    """As microseconds."""
    columns: np.ndarray
    """TARGET, and the covariates that hold numbers."""
    values: np.ndarray
    """(columns, series, times)."""
    origin: np.ndarray
    """The last of the times that is history."""

    @classmethod
    def of(cls, sample: Panel, periods: int | None = None) -> Self:
        """The last `periods`; by default, as many as the baseline keeps."""
        first = max(sample.length - (periods or _KEPT_PROBATIONS * probation(sample)), 0)
        columns = {TARGET: sample.target, **sample.future, **sample.past}
        names = [name for name in columns if name not in {HOLIDAYS, *sample.categorical}]
        values = np.full((len(names), sample.series, len(sample.times) - first), np.nan)
        for kept, name in zip(values, names, strict=True):
            kept[:, : columns[name].shape[1] - first] = columns[name][:, first:]
        times = sample.times.as_unit("us").asi8
        return cls(
            series_keys(sample).astype(str), times[first:], np.array(names, str), values, times[sample.length - 1]
        )

    def to_bytes(self) -> bytes:
        np.savez_compressed(content := io.BytesIO(), *self)
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as arrays:
            return cls(*arrays.values())
