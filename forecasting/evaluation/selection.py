"""From the candidates' backtests to one winner."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa

from forecasting.config.incumbents import ROLE_PREFIX
from forecasting.errors import ForecastingError
from forecasting.evaluation.backtested_totals import learn_totals
from forecasting.evaluation.incumbent_scores import ScoredIncumbent, score_incumbent
from forecasting.evaluation.leaderboard import Entry, compare
from forecasting.evaluation.plan import Plan
from forecasting.evaluation.promotion import Decision, decide
from forecasting.evaluation.trial import Trial, common_windows, run_trial
from forecasting.evaluation.tuning import tune
from forecasting.forecaster.incumbent_comparison import IncumbentComparison
from forecasting.forecaster.recipe import Recipe
from forecasting.models.contract import Candidate
from forecasting.models.member import Member
from forecasting.models.search_space import with_values
from forecasting.panel.incumbent_forecasts import IncumbentForecasts
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.totals.total_coverage import TotalCoverage
from forecasting.planning.totals.totals_model import TotalsModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    plan: Plan
    members: Mapping[str, Member]
    """Each trial's, by its name. The trials' forecasts are not kept: they would crowd out the final fit."""
    entries: Sequence[Entry]
    """Best first."""
    decision: Decision
    fair: bool
    """False if there is a champion whose recipe could not be refitted."""
    champion: str | None = None
    """The name of the entry that is the champion's recipe."""
    sampled: int | None = None
    """How many pairs of a series and a window have every trial's forecast, if not all do."""
    tuned: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The values that each search chose, by the name of its candidate."""
    incumbents: Mapping[str, ScoredIncumbent] = field(default_factory=dict)
    """By their names under `compare`. They are no entries, and cannot win."""
    totals: TotalsModel = field(default_factory=TotalsModel)
    """Learned from the winner's backtest."""
    totals_coverage: tuple[TotalCoverage, ...] = ()

    def with_incumbents(self, side_table: Callable[[str], pa.Table | None], panel: Panel, pipeline: Pipeline) -> Self:
        """With the pipeline's incumbents, scored against the winner. `side_table` gives the rows of a role."""
        incumbents = {}
        for name in pipeline.compare:
            table = side_table(ROLE_PREFIX + name)
            assert table is not None, "Every incumbent is read with the data."
            forecasts = IncumbentForecasts.of_table(table)
            incumbents[name] = scored = score_incumbent(forecasts, self.winner, panel, pipeline, self.plan)
            if not scored.comparison.points:
                log.warning("'%s' under 'compare' is not scored. %s", name, scored.comparison.notes[0])
        return replace(self, incumbents=incumbents)

    @property
    def comparisons(self) -> dict[str, IncumbentComparison]:
        return {name: incumbent.comparison for name, incumbent in self.incumbents.items()}

    @property
    def winner(self) -> Entry:
        return next(entry for entry in self.entries if entry.name == self.decision.winner)

    @property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """Each entry's scores by its name, best first."""
        return {entry.name: dict(entry.scores) for entry in self.entries}

    @property
    def levels(self) -> dict[str, dict[str, dict[str, float | None]]]:
        """With a hierarchy, each entry's scores at each level, with the number of its `nodes`."""
        return {
            entry.name: {level: dict(scores) for level, scores in entry.by_level.items()}
            for entry in self.entries
            if entry.by_level
        }

    @property
    def targets(self) -> dict[str, dict[str, dict[str, float | None]]]:
        """With several targets, each entry's scores for each of them."""
        return {
            entry.name: {target: dict(scores) for target, scores in entry.by_target.items()}
            for entry in self.entries
            if entry.by_target
        }


def try_trial(candidate: Candidate, panel: Panel, pipeline: Pipeline, plan: Plan, device: str) -> Trial | str:
    """The candidate's trial, or why there is none: one that fails must not stop the others."""
    try:
        tuning = tune(candidate, panel, pipeline, plan, device)
        trial = run_trial(with_values(candidate, tuning.chosen) if tuning else candidate, panel, pipeline, plan, device)
        return replace(trial, tuning=tuning)
    except Exception as error:
        cause = str(error) if isinstance(error, ForecastingError) else f"{type(error).__name__}: {error}"
        log.warning("%s failed: %s", candidate.name, cause, exc_info=log.isEnabledFor(logging.DEBUG))
        return f"Failed: {cause}"


def select_winner(
    outcomes: Sequence[Trial | str], panel: Panel, pipeline: Pipeline, plan: Plan, champion: Recipe | None = None
) -> Selection:
    """Score the trials and their ensemble, and decide between the best and the champion's recipe."""
    if not (trials := [outcome for outcome in outcomes if isinstance(outcome, Trial)]):
        raise ForecastingError(f"No candidate could be backtested. {outcomes[0]}")
    entries = compare(trials, panel, pipeline, plan, champion)
    incumbent = next((entry.name for entry in entries if entry.recipe == champion), None)
    losses = {entry.name: entry.losses for entry in entries}
    decision = decide(losses, incumbent, plan.cutoffs, pipeline.horizon, pipeline.backtest.margin)
    fair = champion is None or incumbent is not None
    windows = common_windows(trials)
    selection = Selection(
        plan,
        {trial.candidate.name: trial.member for trial in trials},
        entries,
        decision,
        fair,
        incumbent,
        sampled=None if windows.all() else int(windows.sum()),
        tuned={trial.candidate.name: trial.tuning.chosen for trial in trials if trial.tuning},
    )
    totals, coverage = learn_totals(selection.winner, panel, pipeline, plan)
    return replace(selection, totals=totals, totals_coverage=coverage)
