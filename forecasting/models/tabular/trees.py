"""What the tree families share: one row per (series, origin, step), and quantiles from a forest's leaves.

Trees cannot extrapolate, so they learn what a ridge autoregression leaves over.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import xgboost
from torch import Tensor
from torch.nn.functional import embedding_bag

from forecasting.models.contract import LEVELS, State, pack
from forecasting.models.device import as_array
from forecasting.models.features.sampler import Examples
from forecasting.models.features.windows import PROFILE, Windows
from forecasting.models.tabular.ridge import apply_ridge

STEPS = 3
"""Steps drawn per window: few, since rows of one window say much the same."""
_BINS = 48
_ROWS_FOR_BINS = 4000
_GRID = 2.0**-13
"""Far above the rounding errors of features, which are of about unit size, and far below a change that matters."""
_KEPT_FORESTS = 4
"""Enough for an ensemble, whose forests serve batch after batch."""
_NO_CHILD = -1
"""How XGBoost marks a leaf, whose value it keeps among the split conditions."""
_FOREST_SAMPLING = {"subsample": 0.5, "colsample_bytree": 0.7, "colsample_bynode": 0.5}
_RESIDUAL_TREES_PER_SIZE_TREE = 3
_SIZE_FLOOR = 0.2
"""In typical residuals. It keeps those near 0 from dominating the logarithm of the size."""


def table(windows: Windows, ridge: Tensor) -> tuple[Tensor, Tensor]:
    """Features (rows, n) and the ridge's forecast (windows, steps).

    Guides and recent levels become distances from that forecast, in units of the window's noise, like the residuals.
    """
    base, noise = apply_ridge(ridge, windows)[..., None], windows.noise[:, None, None]
    shared = torch.cat([windows.traits, windows.categories.float()], 1)[:, None].expand(-1, base.shape[1], -1)
    profile = windows.features("guides", [PROFILE])
    distances = (windows.guides - base) / noise, (windows.recent[:, None] - (base - profile)) / noise
    return torch.cat([base, profile, *distances, windows.known, shared], 2).flatten(0, 1), base[..., 0]


def with_residuals(windows: Windows, ridge: Tensor, residuals_of: Callable[[Tensor], Tensor]) -> Tensor:
    """Scaled quantiles, from a function that gives those of the residual (rows, LEVELS) for the features."""
    features, base = table(windows, ridge)
    return base[..., None] + windows.noise[:, None, None] * residuals_of(features).unflatten(0, base.shape)


class TrainingRows(NamedTuple):
    """The rows of `table` that have a target, with what the ridge leaves of it."""

    features: Tensor
    residual: Tensor
    weight: Tensor

    @classmethod
    def of(cls, examples: Examples, ridge: Tensor) -> Self:
        features, base = table(examples.windows, ridge)
        noise, scored = examples.windows.noise[:, None], examples.weight > 0
        weight = (examples.weight * noise)[scored]
        return cls(features[scored.flatten()], ((examples.target - base) / noise)[scored], weight / weight.mean())


def on_grid(features: Tensor) -> Tensor:
    """Rounded, so that what differs only by rounding errors is equal."""
    return (features / _GRID).round_().mul_(_GRID)


def binned(features: Tensor, bins: int | None = None) -> xgboost.DMatrix:
    """Features in bins whose edges come from a sample, which is much quicker than from all rows.

    XGBoost splits at values that it was shown. At one that many rows share, such as the 0 of a flat stretch, another
    device's rounding errors would send those rows the other way. So it is shown the lower edge of each value's cell
    in a grid: splits then lie between the cells, and prediction needs no rounding.
    """
    features = on_grid(features).sub_(_GRID / 2)
    sample = features[:: max(1, len(features) // _ROWS_FOR_BINS)].contiguous()
    edges = xgboost.QuantileDMatrix(as_array(sample), max_bin=bins or _BINS)
    return xgboost.QuantileDMatrix(as_array(features), max_bin=bins or _BINS, ref=edges)


def new_booster(matrix: xgboost.DMatrix, device: str, **settings: Any) -> xgboost.Booster:
    return xgboost.Booster({"device": device, "max_bin": _BINS, "base_score": 0.0} | settings, [matrix])


def load_booster(stored: np.ndarray, device: str) -> xgboost.Booster:
    booster = xgboost.Booster(model_file=bytearray(stored))
    booster.set_param({"device": device})
    return booster


def outputs(booster: xgboost.Booster, features: Tensor, rounds: tuple[int, int] = (0, 0)) -> Tensor:
    """What the trees of these rounds predict; by default, all."""
    return torch.as_tensor(booster.inplace_predict(as_array(features), iteration_range=rounds), device=features.device)


@lru_cache(maxsize=_KEPT_FORESTS)
def _leaf_finder(forest: bytes, device: str) -> Callable[[Tensor], Tensor]:
    """From features to (rows, trees): the node in which each row ends.

    XGBoost's `pred_leaf` says the same, but takes several times as long as a prediction. So the model is rewritten, in
    its documented JSON form, to one in which each tree has an output of its own and each leaf predicts its number.
    """
    learner = (document := json.loads(xgboost.Booster(model_file=bytearray(forest)).save_raw("json")))["learner"]
    model = learner["gradient_booster"]["model"]
    for tree in model["trees"]:
        nodes = enumerate(zip(tree["left_children"], tree["split_conditions"], strict=True))
        tree["split_conditions"] = [float(node) if child == _NO_CHILD else split for node, (child, split) in nodes]
    count = len(model["trees"])
    model |= {"tree_info": list(range(count)), "iteration_indptr": [0, count]}
    model["gbtree_model_param"]["num_parallel_tree"] = "1"
    learner["learner_model_param"] |= {"num_target": str(count), "base_score": json.dumps([0.0] * count)}
    numbering = load_booster(pack(json.dumps(document).encode()), device)
    return lambda features: outputs(numbering, features).long().view(len(features), count)


def fit_leaves(rows: TrainingRows, trees: int, depth: int, leaf: float, seed: int, centred: bool) -> State:
    """A forest, with the weighted quantiles of the residuals in each of its leaves.

    Some trees split on the residual's size, so that leaves differ in spread; unless the residuals
    are `centred`, most split on the residual itself. `leaf` is the least weight of rows in a leaf.
    """
    features, residual, weight = rows
    device, typical = features.device, (residual.abs() * weight).mean() + 1e-9
    size = (residual.abs() / typical + _SIZE_FLOOR).log()
    targets = [size] if centred else [(residual / typical).asinh()] * _RESIDUAL_TREES_PER_SIZE_TREE + [size]
    matrix = binned(features)
    forest = new_booster(
        matrix,
        device.type,
        num_parallel_tree=ceil(trees / len(targets)),
        max_depth=depth,
        min_child_weight=leaf,
        seed=seed,
        **_FOREST_SAMPLING,
    )
    for round_, target in enumerate(targets):
        gradient = weight * ((target * weight).mean() - target)
        forest.boost(matrix, round_, grad=as_array(gradient), hess=as_array(weight))

    # With the rows sorted by leaf and then by residual, a quantile is found in the running sum of their weights.
    order = residual.argsort(stable=True)
    stored = bytes(forest.save_raw())
    leaves = _leaf_finder(stored, device.type)(features[order])
    residual, weight = residual[order], weight[order].double()
    nodes = int(leaves.max()) + 1
    levels = torch.tensor(LEVELS, device=device)
    tables = []
    for column in leaves.T.int():
        grouped = column.argsort(stable=True)
        totals = torch.zeros(nodes, dtype=weight.dtype, device=device).index_add_(0, column, weight)
        wanted = (totals.cumsum(0) - totals)[:, None] + totals[:, None] * levels
        found = torch.searchsorted(weight[grouped].cumsum(0), wanted).clamp(max=len(grouped) - 1)
        tables.append(residual[grouped[found]] * (totals > 0)[:, None])
    return {"forest": pack(stored), "leaves": torch.stack(tables).cpu().numpy()}


class Leaves:
    """The quantiles of the residual: the mean of those in a row's leaves."""

    def __init__(self, state: State, device: str) -> None:
        self.find_leaves = _leaf_finder(state["forest"].tobytes(), device)
        self.tables = torch.tensor(state["leaves"], device=device)

    def __call__(self, features: Tensor) -> Tensor:
        trees, nodes, _ = self.tables.shape
        positions = self.find_leaves(features) + nodes * torch.arange(trees, device=features.device)
        return embedding_bag(positions, self.tables.flatten(0, 1), mode="mean")
