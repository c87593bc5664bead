"""From the candidates' backtests to one winner."""

from collections.abc import Sequence
from dataclasses import dataclass

from forecasting.data.panel import Panel
from forecasting.evaluation.backtest import Trial
from forecasting.evaluation.leaderboard import Entry, compare
from forecasting.evaluation.plan import Plan, Recipe
from forecasting.evaluation.promotion import Decision, decide
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class Judgement:
    plan: Plan
    trials: Sequence[Trial]
    entries: Sequence[Entry]
    """Best first."""
    decision: Decision
    fair: bool
    """False if there is a champion whose recipe could not be refitted."""

    @property
    def winner(self) -> Entry:
        return next(entry for entry in self.entries if entry.name == self.decision.winner)

    @property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """Each entry's scores by its name, best first."""
        return {entry.name: dict(entry.scores) for entry in self.entries}


def judge(
    trials: Sequence[Trial], panel: Panel, pipeline: Pipeline, plan: Plan, champion: Recipe | None = None
) -> Judgement:
    """Score the trials and their ensemble, and decide between the best and the champion's recipe."""
    entries = compare(trials, panel, pipeline, plan, champion)
    incumbent = next((entry.name for entry in entries if entry.recipe == champion), None)
    losses = {entry.name: entry.losses for entry in entries}
    decision = decide(losses, incumbent, plan.cutoffs, pipeline.horizon, pipeline.backtest.margin)
    return Judgement(plan, trials, entries, decision, fair=champion is None or incumbent is not None)
