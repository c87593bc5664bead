"""How much each series counts in the scores of a pipeline that has a `weight`."""

import logging
from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from forecasting.errors import DataRefused
from forecasting.ingest.shards.ids import series_label
from forecasting.panel.durations import periods_in
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

log = logging.getLogger(__name__)

_WEIGHED_SPAN = timedelta(days=365)
"""A series weighs what it had in this span before a cutoff: a whole year, so that no season decides."""


def _recent_means(panel: Panel, pipeline: Pipeline, cutoff: int) -> np.ndarray:
    """(series,): the `weight` column as known at `cutoff`. It may be negative, and is NaN where there is no value."""
    if panel.weight is not None and panel.weight.ndim == 1:
        return panel.weight
    recent = slice(max(0, cutoff - periods_in(_WEIGHED_SPAN, panel)), cutoff)
    truth = panel.truth_at(cutoff)[:, recent]
    if pipeline.weighs_by_target:
        return mean_of(np.abs(truth), 1)
    values = panel.weight_at(cutoff)[:, recent]
    if pipeline.fills_zero:  # A period without rows had no sales, and so no revenue.
        values = np.where(np.isnan(values) & (truth == 0), 0, values)
    # What is masked, closed or excluded in the target is no guide to the series' size either.
    return mean_of(np.where(np.isnan(truth), np.nan, values), 1)


def series_weights(panel: Panel, pipeline: Pipeline, cutoffs: Sequence[int]) -> np.ndarray | None:
    """(series, cutoffs), each from what was known at its cutoff. None where all series count alike.

    A series without a value, or with a negative mean, weighs 0.
    """
    if not pipeline.weight or (panel.weight is None and not pipeline.weighs_by_target):
        return None
    return np.stack([np.fmax(_recent_means(panel, pipeline, cutoff), 0) for cutoff in cutoffs], axis=1)


def present_weights(panel: Panel, pipeline: Pipeline) -> np.ndarray | None:
    """(series,): the weights at the origin, by which published forecasts are scored."""
    weights = series_weights(panel, pipeline, [panel.length])
    return None if weights is None else weights[:, 0]


def check_weights(panel: Panel, pipeline: Pipeline, cutoffs: Sequence[int]) -> None:
    """Refuse weights that cannot choose a model, and warn of series that have no say for a fault in theirs."""
    if not pipeline.weight:
        return
    column = f"The column '{pipeline.weight}' for 'weight'"
    means = np.stack([_recent_means(panel, pipeline, cutoff) for cutoff in cutoffs], axis=1)
    last, is_constant = means[:, -1], panel.weight is not None and panel.weight.ndim == 1
    if is_constant and len(negative := np.flatnonzero(last < 0)):
        raise DataRefused(
            f"{column} is negative for {series_label(panel.ids, negative[0])}: {last[negative[0]]:.12g}. "
            "Give each series 0 or more."
        )
    if not (means > 0).any():
        found = "is empty" if np.isnan(means).all() else "is zero or negative"
        raise DataRefused(
            f"{column} {found} for every series in the year up to {panel.times[cutoffs[-1] - 1]}, the backtest's "
            "last cutoff, so no series would count. Fill it in, name another column, or remove 'weight'."
        )
    has_history = ~np.isnan(panel.known_at(cutoffs[-1]).target[:, -periods_in(_WEIGHED_SPAN, panel) :]).all(axis=1)
    for fault, faulty in (("has no value", np.isnan(last) & has_history), ("is negative on average", last < 0)):
        if len(rows := np.flatnonzero(faulty)):
            example = series_label(panel.ids, rows[0])
            log.warning("%s %s for %d series, such as %s. They count in no score.", column, fault, len(rows), example)
