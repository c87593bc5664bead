"""The winner's backtest, as totals learn from it."""

import numpy as np

from forecasting.config.total_spans import SERIES
from forecasting.evaluation.leaderboard import Entry
from forecasting.evaluation.node_backtest import NodeBacktest
from forecasting.evaluation.plan import Plan
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.totals.total_calibration import LevelBacktest
from forecasting.planning.totals.total_coverage import TotalCoverage
from forecasting.planning.totals.total_windows import total_windows
from forecasting.planning.totals.totals_model import TotalsModel


def _level_backtest(backtest: NodeBacktest, level: int) -> LevelBacktest:
    nodes, sums = backtest.folds.nodes, backtest.folds.sums
    rows = np.flatnonzero(nodes.level == level)

    def truth_at(cutoff: int | None) -> np.ndarray:
        return np.asarray((sums.truth if cutoff is None else sums.early_truths[cutoff])[rows])

    return LevelBacktest(nodes.level_names[level], [each.select(rows) for each in backtest.forecasts], truth_at)


def learn_totals(
    winner: Entry, panel: Panel, pipeline: Pipeline, plan: Plan
) -> tuple[TotalsModel, tuple[TotalCoverage, ...]]:
    """What the model keeps for its totals, and how they held. Nothing, for a pipeline without any."""
    if not pipeline.totals:
        return TotalsModel(), ()

    def truth_at(cutoff: int | None) -> np.ndarray:
        return winner.folds.truth if cutoff is None else winner.folds.early_truths[cutoff]

    levels = [LevelBacktest(SERIES, winner.forecasts, truth_at)]
    if winner.nodes:
        levels += [_level_backtest(winner.nodes, level) for level in range(len(pipeline.hierarchy))]
    windows = {cutoff: total_windows(panel, pipeline, cutoff) for cutoff in plan.cutoffs}
    return TotalsModel.learn(levels, windows, pipeline, plan.problem.whole)
