"""Every recipe's scores on the same cutoffs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from forecasting.cores import usable_cores
from forecasting.evaluation.blending import blend_folds
from forecasting.evaluation.folds import Folds
from forecasting.evaluation.level_scores import LevelScores
from forecasting.evaluation.node_backtest import NodeBacktest, reconcile_backtest
from forecasting.evaluation.node_folds import NodeFolds
from forecasting.evaluation.plan import Plan, same_model
from forecasting.evaluation.target_errors import TargetErrors, errors_of
from forecasting.evaluation.trial import Trial, common_windows
from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.output import Output
from forecasting.forecaster.recipe import Recipe
from forecasting.forecaster.upper_levels import node_output
from forecasting.models.contract import Forecast
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

_SMALL_TRIAL_BYTES = 32 << 20
"""Scoring an entry takes several times the memory of a trial. Up to this size, two entries are scored at once."""


@dataclass(frozen=True)
class Entry:
    name: str
    recipe: Recipe
    scores: dict[str, float]
    """With a hierarchy, the mean over its levels and the series. So are `losses`."""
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
    first_weights: dict[str, float]
    """Those of the first cutoff, which had no earlier window to learn from."""
    calibration: Calibration
    by_level: dict[str, dict[str, float]] = field(default_factory=dict)
    """With a hierarchy, the scores of each level and of the series."""
    nodes: NodeBacktest | None = None
    by_target: dict[str, dict[str, float]] = field(default_factory=dict)
    """With several targets, the scores of each one's series."""


def _entry(
    name: str,
    recipe: Recipe,
    members: Sequence[Trial],
    folds: Folds,
    scored: Folds,
    node_folds: NodeFolds | None,
    pipeline: Pipeline,
    plan: Plan,
) -> Entry:
    """`scored` is the part of `folds` that every trial has forecast."""
    output = Output.of(pipeline, plan.problem)
    blended = blend_folds(members, folds, scored, pipeline, plan.problem, node_output(output) if node_folds else output)
    nodes = None
    if node_folds:
        blended, nodes = reconcile_backtest(blended, members, node_folds, pipeline, plan)
    mean = np.stack([forecast.mean for forecast in blended.forecasts], 1)
    quantiles = np.stack([forecast.quantiles for forecast in blended.forecasts], 1)
    errors = errors_of(
        folds.targets, scored.truth, mean, quantiles, pipeline.quantiles, folds.scale, blended.median, folds.weight
    )
    entry = Entry(
        name=name,
        recipe=recipe,
        scores=errors.overall(),
        by_step=pd.DataFrame({"step": np.arange(1, pipeline.horizon + 1)} | errors.by_step()),
        by_series=pd.DataFrame(errors.by_series()),
        losses=errors.losses(pipeline.metric),
        forecasts=blended.forecasts,
        median=blended.median,
        folds=scored,
        weights=blended.weights,
        first_weights={
            member.candidate.name: share
            for member, share in zip(members, blended.fold_weights[0], strict=True)
            if share
        },
        calibration=blended.calibration,
        by_target=errors.by_target() if isinstance(errors, TargetErrors) else {},
    )
    if nodes is None:
        return entry
    levels = LevelScores.of(errors, nodes, pipeline)
    return replace(entry, scores=levels.overall, losses=levels.losses, by_level=levels.by_level, nodes=nodes)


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
    node_folds = NodeFolds.of(panel, pipeline, plan, folds) if pipeline.hierarchy else None
    recipes = _recipes(trials, pipeline, plan, champion)

    def entry_of(name: str) -> Entry:
        return _entry(name, *recipes[name], folds, scored, node_folds, pipeline, plan)

    if usable_cores() == 1 or trials[0].quantiles.nbytes > _SMALL_TRIAL_BYTES:
        entries = list(map(entry_of, recipes))
    else:
        # The ensemble comes last and takes as long as the others together, so it is begun first.
        with ThreadPoolExecutor(2) as threads:
            entries = list(threads.map(entry_of, reversed(recipes)))[::-1]
    return sorted(entries, key=lambda entry: np.nan_to_num(entry.scores[pipeline.metric], nan=np.inf))
