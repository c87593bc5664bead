"""The origins from which a backtest forecasts."""

import numpy as np

from forecasting.models.problem.choices import usual_length
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

_ROWS_TO_SCORE = 120_000
"""Windows are added until about this many (series, step) pairs are scored."""
_FEWEST_WINDOWS, _MOST_WINDOWS = 3, 8
_FEW_SERIES, _MOST_WINDOWS_OF_FEW = 20, 16
"""Few series give little evidence in each window, and so get more windows."""
_HELD_OUT_PART = 5
"""The windows lie in the last fifth of the history where they can, and always in its last half."""


def choose_cutoffs(panel: Panel, pipeline: Pipeline) -> tuple[int, ...]:
    """Ascending counts of known periods. Windows overlap where history is short, and are cut off if it is tiny."""
    length, reach = usual_length(panel), pipeline.reach
    if length < 2 * reach:
        return (panel.length - min(max(length // 2, pipeline.gap + 1), reach, length - 1),)
    asked = pipeline.backtest.windows
    most = _MOST_WINDOWS if panel.series > _FEW_SERIES else _MOST_WINDOWS_OF_FEW
    windows = asked or int(np.clip(_ROWS_TO_SCORE // (panel.series * pipeline.horizon), _FEWEST_WINDOWS, most))
    # The periods from the first cutoff to the last.
    span = min(
        (windows - 1) * pipeline.horizon,
        max(length // _HELD_OUT_PART - reach, reach // 3, asked or 0),
        length // 2 - reach,
    )
    if not asked:
        # Windows less than half a horizon apart say little that is new.
        windows = min(windows, _FEWEST_WINDOWS + 2 * span // pipeline.horizon)
    back = np.unique(np.linspace(0, span, windows).round().astype(int))
    return tuple(panel.length - reach - int(periods) for periods in back[::-1])
