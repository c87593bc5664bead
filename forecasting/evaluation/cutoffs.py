"""The origins from which a backtest forecasts."""

import numpy as np

from forecasting.models.problem.choices import usual_length
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

_ROWS_TO_SCORE = 120_000


def choose_cutoffs(panel: Panel, pipeline: Pipeline) -> tuple[int, ...]:
    """Ascending counts of known periods. Windows overlap where history is short, and are cut off if it is tiny."""
    length, reach = usual_length(panel), pipeline.reach
    if length < 2 * reach:
        return (panel.length - min(max(length // 2, pipeline.gap + 1), reach, length - 1),)
    asked = pipeline.backtest.windows
    windows = asked or int(
        np.clip(_ROWS_TO_SCORE // (panel.series * pipeline.horizon), 3, 8 if panel.series > 20 else 16)
    )
    span = min(
        (windows - 1) * pipeline.horizon,
        max(length // 5 - reach, reach // 3, asked or 0),
        length // 2 - reach,
    )
    if not asked:
        windows = min(windows, 3 + 2 * span // pipeline.horizon)
    back = np.unique(np.linspace(0, span, windows).round().astype(int))
    return tuple(panel.length - reach - int(periods) for periods in back[::-1])
