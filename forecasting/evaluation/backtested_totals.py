"""The winner's backtest, as totals learn from it."""

import numpy as np

from forecasting.config.total_spans import SERIES
from forecasting.evaluation.leaderboard import Entry
from forecasting.evaluation.plan import Plan
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.totals.total_calibration import LevelBacktest
from forecasting.planning.totals.total_coverage import TotalCoverage
from forecasting.planning.totals.total_windows import total_windows
from forecasting.planning.totals.totals_model import TotalsModel


def learn_totals(
    winner: Entry, panel: Panel, pipeline: Pipeline, plan: Plan
) -> tuple[TotalsModel, tuple[TotalCoverage, ...]]:
    """What the model keeps for its totals, and how they held. Nothing, for a pipeline without any."""
    if not pipeline.totals:
        return TotalsModel(), ()

    def truth_at(cutoff: int | None) -> np.ndarray:
        return winner.folds.truth if cutoff is None else winner.folds.early_truths[cutoff]

    levels = [LevelBacktest(SERIES, winner.forecasts, truth_at)]
    windows = {cutoff: total_windows(panel, pipeline, cutoff) for cutoff in plan.cutoffs}
    return TotalsModel.learn(levels, windows, pipeline, plan.problem.whole)
