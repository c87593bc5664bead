"""XGBoost on absolute error, with one model for all steps."""

from functools import partial

import numpy as np
import torch
import xgboost
from torch import Tensor

from forecasting.data.panel import Panel
from forecasting.models.contract import Problem, State, pack
from forecasting.models.corrected import fit_spread, predict_corrected
from forecasting.models.families import BoostingParameters
from forecasting.models.ridge import fit_ridge
from forecasting.models.trees import STEPS, Rows, binned, load_booster, native, new_booster
from forecasting.models.windows import Sampler

_CHECK_EVERY = 10
_PATIENCE = 30


def _correct(booster: xgboost.Booster, features: Tensor, rounds: tuple[int, int] = (0, 0)) -> Tensor:
    predicted = booster.inplace_predict(native(features), iteration_range=rounds)
    return torch.as_tensor(predicted, device=features.device)


def _boost(rows: Rows, later: Rows | None, rounds: int, leaf: float, parameters: BoostingParameters) -> xgboost.Booster:
    """Up to `rounds` trees: as many as lower the error on the `later` rows, if those are given."""
    device, matrix = rows.features.device, binned(rows.features)
    booster = new_booster(
        matrix,
        device.type,
        max_depth=parameters.depth,
        eta=parameters.learning_rate,
        min_child_weight=leaf,
        reg_lambda=leaf,
        colsample_bytree=0.5,
        seed=parameters.seed,
    )
    errors, best = -rows.residual, (torch.inf, rounds)
    floor = 0.3 * (errors.abs() * rows.weight).mean() + 1e-6
    later_errors = -later.residual if later else errors
    for done in range(1, rounds + 1):
        # Reweighted least squares: XGBoost's own absolute error sorts every leaf, at twice the cost.
        curvature = rows.weight / (errors.abs() + floor)
        curvature /= curvature.mean()
        booster.boost(matrix, done - 1, grad=native(curvature * errors), hess=native(curvature))
        errors = torch.as_tensor(booster.predict(matrix, output_margin=True), device=device) - rows.residual
        if later and done % _CHECK_EVERY == 0:
            later_errors = later_errors + _correct(booster, later.features, (done - _CHECK_EVERY, done))
            best = min(best, (float((later_errors.abs() * later.weight).mean()), done))
            if done - best[1] >= _PATIENCE:
                break
    return booster[: best[1]]


def fit(panel: Panel, problem: Problem, parameters: BoostingParameters, device: str, start: State | None) -> State:
    sampler = Sampler(panel, problem, parameters, device, None)
    count = (parameters.rows or int(70_000 * problem.effort)) // min(STEPS, problem.reach)
    rounds = parameters.rounds or int(120 * problem.effort**0.3)
    if start:
        examples, later = sampler.draw(count, STEPS), None
        rounds = min(rounds, int(1.5 * start["rounds"][0]))
    else:
        examples, later = sampler.split(count, STEPS)
    ridge = fit_ridge(examples, sampler.observations)
    rows = Rows.of(examples, ridge)
    leaf = 30 * max(1, len(rows.weight) / sampler.observations) ** 0.5
    booster = _boost(rows, later and Rows.of(later, ridge), rounds, leaf, parameters)
    learned = {"booster": pack(booster.save_raw()), "rounds": np.array([booster.num_boosted_rounds()])}
    return learned | fit_spread(sampler, ridge, partial(_correct, booster), parameters.seed)


def predict(state: State, panel: Panel, problem: Problem, parameters: BoostingParameters, device: str) -> np.ndarray:
    correct = partial(_correct, load_booster(state["booster"], device))
    return predict_corrected(state, panel, problem, parameters, device, correct)
