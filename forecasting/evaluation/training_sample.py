"""The series that a retrain learns from: all of them, unless there are very many."""

from collections.abc import Iterable

import numpy as np

from forecasting.panel.panel import Panel

SAMPLE_CELLS = 4_000_000
_LEAST_SERIES = 50


def draw_sample(shards: Iterable[Panel], series: int) -> Panel:
    """Spread evenly over all `series` in the order of their ids, so it does not depend on the shards."""
    parts, first = [], 0
    for panel in shards:
        cells = panel.length * (1 + len(panel.future) + len(panel.past))
        count = min(series, max(_LEAST_SERIES, SAMPLE_CELLS // cells))
        chosen = np.arange(count) * series // count - first
        parts.append(panel.select(chosen[(chosen >= 0) & (chosen < panel.series)]))
        first += panel.series
    return Panel.concat(parts)
