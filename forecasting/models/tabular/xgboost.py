"""XGBoost on absolute error, with one model for all steps."""

from functools import partial

import numpy as np
import torch
import xgboost

from forecasting.models.contract import Problem, State, pack
from forecasting.models.device import as_array
from forecasting.models.features.sampler import Examples, Sampler
from forecasting.models.parameters import BoostingParameters
from forecasting.models.tabular.residual_quantiles import fit_spread, predict_corrected
from forecasting.models.tabular.ridge import fit_ridge
from forecasting.models.tabular.trees import STEPS, TrainingRows, binned, load_booster, new_booster, outputs
from forecasting.panel.panel import Panel

_ROWS, _ROUNDS = 60_000, 120
"""At an effort of 1. Small data gets fewer rounds: about the square root of its observations."""
_LEAF_ROWS, _LEAF_OBSERVATIONS = 60, 20
"""A leaf needs this many rows, and about this many distinct observations."""
_CHECK_EVERY = 10
"""Rounds between two looks at the error on later data."""
_SPARE_ROUNDS, _ROUNDS_FACTOR = 20, 1.5
"""The final fit has more data than the backtest, and so gets more rounds than were useful there."""
_ERROR_FLOOR = 0.3
"""Errors below this share of the mean error are treated as squared ones, which keeps the weights finite."""


def _useful_rounds(start: State, later: Examples, device: str) -> int:
    """How many trees of `start` lower the error on later data."""
    booster = load_booster(start["booster"], device)
    rows = TrainingRows.of(later, torch.tensor(start["ridge"], device=device))
    errors, losses, rounds = -rows.residual, {}, booster.num_boosted_rounds()
    for first in range(0, rounds, _CHECK_EVERY):
        last = min(first + _CHECK_EVERY, rounds)
        errors = errors + outputs(booster, rows.features, (first, last))
        losses[last] = float((errors.abs() * rows.weight).mean())
    return min(losses, key=losses.__getitem__)


def _boost(rows: TrainingRows, rounds: int, leaf: float, parameters: BoostingParameters) -> xgboost.Booster:
    device, matrix = rows.features.device, binned(rows.features, parameters.max_bin)
    settings = {
        "max_depth": parameters.depth,
        "eta": parameters.learning_rate,
        "min_child_weight": leaf,
        "reg_lambda": leaf,
        "colsample_bytree": 0.5,
        "seed": parameters.seed,
    }
    booster = new_booster(matrix, device.type, **settings | parameters.xgboost_settings())
    errors = -rows.residual
    floor = _ERROR_FLOOR * (errors.abs() * rows.weight).mean() + 1e-6
    for round_ in range(rounds):
        # Reweighted least squares stands in for XGBoost's own absolute error, which sorts every leaf.
        curvature = rows.weight / (errors.abs() + floor)
        curvature /= curvature.mean()
        booster.boost(matrix, round_, grad=as_array(curvature * errors), hess=as_array(curvature))
        # XGBoost keeps this sum of the trees so far up to date, and hands it over only through host memory.
        errors = torch.as_tensor(booster.predict(matrix, output_margin=True), device=device) - rows.residual
    return booster


def fit(panel: Panel, problem: Problem, parameters: BoostingParameters, device: str, start: State | None) -> State:
    sampler = Sampler(panel, problem, parameters, device, start)
    start = sampler.start
    rounds = parameters.rounds or int(min(_ROUNDS * problem.effort**0.3, 5 + sampler.observations**0.5))
    if start and not parameters.rounds and (later := sampler.later_than(start, STEPS)):
        rounds = min(rounds, _SPARE_ROUNDS + int(_ROUNDS_FACTOR * _useful_rounds(start, later, device)))
    examples = sampler.draw_rows(parameters.rows or sampler.affordable(_ROWS * problem.effort**0.7), STEPS)
    ridge = fit_ridge(examples, sampler.observations)
    rows = TrainingRows.of(examples, ridge)
    leaf = max(_LEAF_ROWS, _LEAF_OBSERVATIONS * len(rows.weight) / sampler.observations)
    booster = _boost(rows, rounds, leaf, parameters)
    spread = fit_spread(sampler, ridge, partial(outputs, booster), parameters.seed)
    return spread | {"booster": pack(booster.save_raw())}


def predict(state: State, panel: Panel, problem: Problem, parameters: BoostingParameters, device: str) -> np.ndarray:
    correct = partial(outputs, load_booster(state["booster"], device))
    return predict_corrected(state, panel, problem, parameters, device, correct)
