"""Whether a long season is the work of a future covariate, as the year in electric load is that of temperature.

Such a season must stay in the target. Taking it out would take last year's weather for a rule, and count it twice.
"""

from math import ceil

import numpy as np

from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel

_BLOCKS_PER_CYCLE, _CYCLES, _FEWEST_BLOCKS = 52, 3, 26
_SAMPLED_SERIES = 9
_POWERS = (1, 2, 3)
"""The response is a polynomial, since load rises in the cold as in the heat."""
_LEVELS_LEFT, _CHANGES_LEFT = 0.4, 0.7
"""The covariate must leave less than these shares of the variance of the blocks' means, and of their changes.

One that merely has the same season explains the first, and not the second.
"""


def _drives(target: np.ndarray, covariate: np.ndarray) -> bool:
    """For one series, each (blocks, periods)."""
    centred = covariate - mean_of(covariate)
    standard = centred / (np.sqrt(mean_of(centred**2)) + 1e-12)
    table = np.column_stack([mean_of(values, 1) for values in (target, *(standard**power for power in _POWERS))])
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < _FEWEST_BLOCKS:
        return False
    trend = np.vander(np.linspace(-1, 1, len(table)), 2)
    table -= trend @ np.linalg.lstsq(trend, table)[0]
    means, inputs = table[:, 0], table[:, 1:]
    left = means - inputs @ np.linalg.lstsq(inputs, means)[0]
    return bool(left.var() < _LEVELS_LEFT * means.var() and np.diff(left).var() < _CHANGES_LEFT * np.diff(means).var())


def is_driven(history: Panel, season: float) -> bool:
    """Whether one future column explains the movements within `season` in most series."""
    width = max(1, round(season / _BLOCKS_PER_CYCLE))
    first = history.length - min(history.length // width, _CYCLES * _BLOCKS_PER_CYCLE) * width
    rows = range(0, history.series, ceil(history.series / _SAMPLED_SERIES))

    def blocks(values: np.ndarray) -> np.ndarray:
        return values[first : history.length].reshape(-1, width)

    return any(
        np.mean([_drives(blocks(history.target[row]), blocks(values[row])) for row in rows]) > 0.5
        for name, values in history.future.items()
        if name not in history.categorical
    )
