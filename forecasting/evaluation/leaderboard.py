"""Every recipe's scores on the same cutoffs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forecasting.evaluation.folds import Folds
from forecasting.evaluation.metrics import Errors
from forecasting.evaluation.plan import Plan, same_model
from forecasting.evaluation.pretrained import weigh_members
from forecasting.evaluation.trial import Trial, common_windows
from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.ensemble import combine
from forecasting.forecaster.evidence import Evidence
from forecasting.forecaster.output import Output
from forecasting.forecaster.recipe import Recipe
from forecasting.models.contract import Forecast
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class Entry:
    name: str
    recipe: Recipe
    scores: dict[str, float]
    by_step: pd.DataFrame
    """`step`, from 1, and the scores."""
    by_series: pd.DataFrame
    """The scores, in the order of the panel's series."""
    losses: np.ndarray
    """(series, cutoffs), whose mean is the pipeline's metric; NaN where unscored."""
    forecasts: list[Forecast]
    """One per cutoff, blended and calibrated with only what was known at that cutoff."""
    median: np.ndarray
    """(series, cutoffs, horizon): that of `forecasts`, which the pipeline's quantiles need not include."""
    folds: Folds
    """What the series' `forecasts` were scored against. All entries share it."""
    weights: dict[str, float]
    """By the name of the trial. Like `calibration`, learned from all cutoffs, for the final fit."""
    calibration: Calibration


def _entry(
    name: str, recipe: Recipe, members: Sequence[Trial], folds: Folds, scored: Folds, pipeline: Pipeline, plan: Plan
) -> Entry:
    """`scored` is the part of `folds` that every trial has forecast."""
    families = [member.candidate.family for member in members]

    def learn(everywhere: Evidence, in_sample: Evidence, drift: float) -> tuple[list[float], Calibration]:
        weights = weigh_members(families, everywhere, in_sample, plan.problem, pipeline).tolist()
        needs_sample = any(
            weight and not member.forecast_windows.all() for member, weight in zip(members, weights, strict=True)
        )
        evidence = in_sample if needs_sample else everywhere
        combined = combine(list(evidence.quantiles.swapaxes(0, 1)), weights, families, plan.problem)
        return weights, Calibration.learn(evidence, combined, pipeline.horizon, plan.problem.whole, drift)

    output = Output.of(pipeline, plan.problem)
    evidence = folds.evidence([member.quantiles for member in members])
    in_sample = evidence if scored is folds else scored.evidence([member.quantiles for member in members])
    forecasts, medians = [], []
    for fold, cutoff in enumerate(plan.cutoffs):
        known = evidence.before(cutoff)
        weights, calibration = learn(known, known if scored is folds else in_sample.before(cutoff), folds.drifts[fold])
        combined = combine([member.quantiles[:, fold] for member in members], weights, families, plan.problem)
        failed = np.array([member.failed[:, fold] for member in members]).T @ (np.array(weights) > 0)
        forecast, median = calibration.apply(combined, failed, folds.floor[:, fold], output)
        forecasts.append(forecast)
        medians.append(median)
    mean = np.stack([forecast.mean for forecast in forecasts], 1)
    quantiles = np.stack([forecast.quantiles for forecast in forecasts], 1)
    median = np.stack(medians, 1)
    errors = Errors(scored.truth, mean, quantiles, pipeline.quantiles, folds.scale, median, folds.weight)
    weights, calibration = learn(evidence, in_sample, folds.drifts[-1])
    return Entry(
        name=name,
        recipe=recipe,
        scores=errors.overall(),
        by_step=pd.DataFrame({"step": np.arange(1, pipeline.horizon + 1)} | errors.by_step()),
        by_series=pd.DataFrame(errors.by_series()),
        losses=errors.losses(pipeline.metric),
        forecasts=forecasts,
        median=median,
        folds=scored,
        weights={member.candidate.name: weight for member, weight in zip(members, weights, strict=True) if weight},
        calibration=calibration,
    )


def _recipes(
    trials: Sequence[Trial], pipeline: Pipeline, plan: Plan, champion: Recipe | None
) -> dict[str, tuple[Recipe, Sequence[Trial]]]:
    """Each recipe with its members' trials, by the name of its entry."""
    recipes: dict[str, tuple[Recipe, Sequence[Trial]]] = {
        trial.candidate.name: (Recipe(name=trial.candidate.name, members=(trial.candidate,)), [trial])
        for trial in trials
    }
    ours = [trial for trial in trials if trial.candidate.name not in plan.borrowed]
    if pipeline.ensemble and len(ours) > 1:
        recipes["ensemble"] = Recipe(name="ensemble", members=tuple(trial.candidate for trial in ours)), ours
    if champion and all(recipe != champion for recipe, _ in recipes.values()):
        found = [[trial for trial in trials if same_model(trial.candidate, member)] for member in champion.members]
        if all(found):
            members = list({matches[0].candidate.name: matches[0] for matches in found}.values())
            name = members[0].candidate.name if len(members) == 1 else champion.name
            while name in recipes and name not in plan.borrowed:
                name = f"champion_{name}"
            recipes[name] = champion, members
    return recipes


def compare(
    trials: Sequence[Trial], panel: Panel, pipeline: Pipeline, plan: Plan, champion: Recipe | None = None
) -> list[Entry]:
    """Each trial, the ensemble and the champion's recipe, best first. A tie goes to the cheaper."""
    trials = sorted(trials, key=lambda trial: plan.candidates.index(trial.candidate))
    folds = Folds.of(panel, pipeline, plan)
    sampled = common_windows(trials)
    scored = folds if sampled.all() else folds.within(sampled)
    entries = [
        _entry(name, recipe, members, folds, scored, pipeline, plan)
        for name, (recipe, members) in _recipes(trials, pipeline, plan, champion).items()
    ]
    return sorted(entries, key=lambda entry: np.nan_to_num(entry.scores[pipeline.metric], nan=np.inf))
