"""The members' backtests as one forecast, blended and calibrated at each cutoff with only what was known there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forecasting.evaluation.folds import Folds
from forecasting.evaluation.pretrained import weigh_members
from forecasting.evaluation.trial import Trial
from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.ensemble import combine
from forecasting.forecaster.evidence import Evidence
from forecasting.forecaster.output import Output
from forecasting.models.contract import Forecast, Problem
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class Blended:
    forecasts: list[Forecast]
    """One per cutoff, as are `fold_weights`."""
    fold_weights: list[list[float]]
    median: np.ndarray
    """(series, cutoffs, horizon)."""
    weights: dict[str, float]
    """By the name of the trial. Like `calibration`, learned from all cutoffs, for the final fit."""
    calibration: Calibration


def blend_folds(
    members: Sequence[Trial], folds: Folds, scored: Folds, pipeline: Pipeline, problem: Problem, output: Output
) -> Blended:
    """`scored` is the part of `folds` that every trial has forecast."""
    families = [member.candidate.family for member in members]

    def learn(everywhere: Evidence, in_sample: Evidence, drift: float) -> tuple[list[float], Calibration]:
        weights = weigh_members(families, everywhere, in_sample, problem, pipeline).tolist()
        needs_sample = any(
            weight and not member.forecast_windows.all() for member, weight in zip(members, weights, strict=True)
        )
        evidence = in_sample if needs_sample else everywhere
        combined = combine(list(evidence.quantiles.swapaxes(0, 1)), weights, families, problem)
        return weights, Calibration.learn(evidence, combined, pipeline.horizon, problem.whole, drift)

    evidence = folds.evidence([member.quantiles for member in members])
    in_sample = evidence if scored is folds else scored.evidence([member.quantiles for member in members])
    forecasts, medians, fold_weights = [], [], []
    for fold, cutoff in enumerate(folds.early_truths):
        known = evidence.before(cutoff)
        weights, calibration = learn(known, known if scored is folds else in_sample.before(cutoff), folds.drifts[fold])
        combined = combine([member.quantiles[:, fold] for member in members], weights, families, problem)
        failed = np.array([member.failed[:, fold] for member in members]).T @ (np.array(weights) > 0)
        forecast, median = calibration.apply(combined, failed, folds.floor[:, fold], output)
        forecasts.append(forecast)
        medians.append(median)
        fold_weights.append(weights)
    weights, calibration = learn(evidence, in_sample, folds.drifts[-1])
    by_name = {member.candidate.name: weight for member, weight in zip(members, weights, strict=True) if weight}
    return Blended(forecasts, fold_weights, np.stack(medians, 1), by_name, calibration)
