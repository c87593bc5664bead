"""The series that a retrain learns from: all of them, unless there are very many."""

from collections.abc import Iterable

import numpy as np
from pandas.util import hash_array

from forecasting.panel.panel import Panel, series_names

SAMPLE_CELLS = 4_000_000
"""The sample holds about this many values of the target and of past and future covariates."""
_LEAST_SERIES = 50
"""However long the series are, the sample takes this many."""


def _smallest_hashes(panel: Panel, count: int) -> Panel:
    """The `count` series whose ids have the smallest hashes, in the panel's order."""
    if panel.series <= count:
        return panel
    hashes = hash_array(series_names(panel.ids), categorize=False)
    return panel.select(np.sort(hashes.argsort(kind="stable")[:count]))


def draw_sample(shards: Iterable[Panel]) -> Panel:
    """Chosen by a hash of the ids, so it follows neither the shards nor a pattern in the ids' order."""
    parts: list[Panel] = []
    for panel in shards:
        count = max(_LEAST_SERIES, SAMPLE_CELLS // (panel.length * (1 + len(panel.future) + len(panel.past))))
        parts = [_smallest_hashes(Panel.concat([*parts, _smallest_hashes(panel, count)]), count)]
    return parts[0]
