"""What a retrain will try, and on which cutoffs. Decided once, before any model is fitted."""

import logging

import numpy as np

from forecasting.errors import DataRefused, UsageError
from forecasting.evaluation.cutoffs import choose_cutoffs
from forecasting.evaluation.pretrained import BacktestSample, choose_backtest_sample
from forecasting.evaluation.series_weights import check_weights
from forecasting.forecaster.recipe import Recipe
from forecasting.models.candidates import BASELINE_CANDIDATE, candidates_of, missing_extra
from forecasting.models.contract import Candidate, Problem
from forecasting.models.effects.date_effects import DateEffects
from forecasting.models.families import FAMILIES, find_family
from forecasting.models.problem.choices import choose_effort, choose_problem, usual_length
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.monotone.response_learning import learn_responses
from forecasting.planning.monotone.responses import Responses
from forecasting.planning.totals.total_windows import check_calendar_spans
from forecasting.records import Record

log = logging.getLogger(__name__)

_FEWEST_PERIODS = 4
"""With fewer before the first cutoff, only the baseline runs."""
_PRESET_SECONDS = 1800
"""A preset leaves out a candidate that would take longer than this."""


def _is_pretrained(candidate: Candidate) -> bool:
    """False for a champion's member whose plug-in is gone. Its trial fails with that reason, and others go on."""
    try:
        return find_family(candidate.family).pretrained
    except UsageError:
        return False


class Plan(Record):
    candidates: tuple[Candidate, ...]
    """Seasonal naive first, then cheapest first."""
    cutoffs: tuple[int, ...]
    season: int
    """Scales MASE and SQL."""
    skipped: dict[str, str]
    """The reason for each candidate that was left out."""
    problem: Problem
    effects: DateEffects = DateEffects()
    """Learned, like `problem`, from what was known at the first cutoff."""
    responses: Responses = Responses()
    """To the monotone columns. They are learned there too, and taken out before anything else."""
    borrowed: tuple[str, ...] = ()
    """The candidates that are there only as members of the champion."""
    sample: BacktestSample | None = None
    """Where pretrained candidates are backtested, if not everywhere. All entries are then scored there alone."""

    def rows_to_forecast(self, candidate: Candidate, fold: int, series: int) -> np.ndarray:
        """The series that `candidate` forecasts from the cutoff at the position `fold`."""
        if self.sample and _is_pretrained(candidate):
            return np.array(self.sample[fold], int)
        return np.arange(series)


def same_model(one: Candidate, other: Candidate) -> bool:
    return (one.family, one.parameters, one.tune) == (other.family, other.parameters, other.tune)


def _seconds(candidate: Candidate, problem: Problem, fits: int, forecasts: int, covariates: int) -> float:
    """A rough cost on two cores, from counts alone, so that the same data gives the same plan."""
    family = find_family(candidate.family)
    return fits * family.fit_seconds * problem.effort + forecasts * family.predict_seconds(problem.reach, covariates)


def _cheap_first(candidates: list[Candidate]) -> list[Candidate]:
    """In the order of the table of families, with plug-ins last."""
    ranks = {name: rank for rank, name in enumerate(FAMILIES)}
    return sorted(candidates, key=lambda candidate: ranks.get(candidate.family, len(ranks)))


def make_plan(panel: Panel, pipeline: Pipeline, champion: Recipe | None = None, series: int | None = None) -> Plan:
    """Raises UsageError for a candidate that cannot run. `series` counts them all if `panel` is a sample."""
    if (pipeline.exclude or pipeline.closed) and np.isnan(panel.target).all():
        raise DataRefused(
            "Every period of the history is closed or excluded, so there is nothing to learn from. "
            "Check the dates under 'exclude', and that the column for 'closed' is 1 only where a series is closed."
        )
    check_calendar_spans(panel, pipeline)
    wanted, cutoffs = candidates_of(pipeline), choose_cutoffs(panel, pipeline)
    check_weights(panel, pipeline, cutoffs)
    known = panel.known_at(cutoffs[0])
    responses = learn_responses(panel, cutoffs[0], pipeline.monotone)
    unplanned = responses.separate(known, cutoffs[0])[0]
    effects = DateEffects.learn(unplanned, pipeline.targets if pipeline.several_targets else ())
    history = effects.adjustment(unplanned).take_out(unplanned)
    problem = choose_problem(history, pipeline, choose_effort(history, pipeline))
    if pipeline.monotone and (whole := choose_problem(known, pipeline, problem.effort)).log_offset is not None:
        # Prices show best that a target's causes multiply, and that still holds of the others once prices are out.
        problem = problem.model_copy(update=whole.model_dump(include={"log_offset", "dormant_scale", "classical"}))
    # Counts are still counts, though they are no whole numbers while their effects are out.
    problem = problem.model_copy(update={"whole": not (known.target % 1 > 0).any()})
    problem = problem.model_copy(update={"all_series": series in (None, panel.series)})
    if pipeline.models is None:
        season = max(problem.season, problem.smooth_season or 0)
        wanted = [each for each in wanted if season >= find_family(each.family).shortest_season]
        values_each = (~np.isnan(known.target)).sum(axis=1).mean() * (1 + len(panel.future) + len(panel.past))
        values = values_each * (series or panel.series)
        wanted = [candidate for candidate in wanted if find_family(candidate.family).suits(problem, values)]
    too_short = usual_length(history) < _FEWEST_PERIODS or cutoffs[-1] + pipeline.gap >= panel.length
    fits = 1 + (len(cutoffs) if pipeline.backtest.refit else 1)
    left = pipeline.time_limit.total_seconds() if pipeline.time_limit else np.inf
    members = champion.members if champion else ()
    sample = None
    if any(map(_is_pretrained, (*wanted, *members))):
        sample = choose_backtest_sample(history, problem, len(cutoffs), pipeline)

    candidates, skipped = [], {}
    for candidate in _cheap_first(wanted):
        in_sample = sample and find_family(candidate.family).pretrained and sum(map(len, sample))
        backtested, covariates = in_sample or panel.series * len(cutoffs), len(panel.future) + len(panel.past)
        seconds = _seconds(candidate, problem, fits, backtested + (series or panel.series), covariates)
        too_dear = pipeline.models is None and seconds > _PRESET_SECONDS
        if candidate.tune:
            seconds += (1 + candidate.tune.trials) * _seconds(candidate, problem, 1, backtested, covariates)
        required = candidate == BASELINE_CANDIDATE or any(same_model(candidate, member) for member in members)
        if advice := missing_extra(candidate.family):
            skipped[candidate.name] = advice
        elif too_short and candidate != BASELINE_CANDIDATE:
            skipped[candidate.name] = "the history is too short for a backtest"
        elif too_dear:
            skipped[candidate.name] = "there are too many series for it; name it in 'models' to run it anyway"
        elif seconds > left and not required:
            skipped[candidate.name] = f"it needs about {seconds:.1f} s, which would pass the time_limit"
        else:
            candidates.append(candidate)
            left -= seconds

    borrowed = []
    for member in members:
        if not any(same_model(member, candidate) for candidate in candidates):
            name = member.name
            while name in {*skipped, *(candidate.name for candidate in candidates)}:
                name = f"champion_{name}"
            borrowed.append(name)
            candidates.append(member.model_copy(update={"name": name}))
    for name, reason in skipped.items():
        log.warning("Leaving out %s: %s", name, reason)
    return Plan(
        candidates=tuple(_cheap_first(candidates)),
        cutoffs=cutoffs,
        season=pipeline.season[0] if pipeline.season else problem.season,
        skipped=skipped,
        problem=problem,
        effects=effects,
        responses=responses,
        borrowed=tuple(borrowed),
        sample=sample,
    )
