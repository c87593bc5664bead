"""The scores of each level of a hierarchy, and of all levels together, each of which counts alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forecasting.config.targets import IN_UNITS
from forecasting.config.total_spans import SERIES
from forecasting.evaluation.metrics import Errors
from forecasting.evaluation.node_backtest import NodeBacktest
from forecasting.evaluation.target_errors import TargetErrors, errors_of
from forecasting.panel.missing import mean_of
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class LevelScores:
    by_level: dict[str, dict[str, float]]
    """By the level's name, in the pipeline's order and with the series last. Each also counts its `nodes`."""
    overall: dict[str, float]
    losses: np.ndarray
    """(series, cutoffs), whose mean is the overall metric: each series bears its own loss, and a part of its nodes'.

    A node is no further witness beside its series, so this is what promotion resamples.
    """

    @classmethod
    def of(cls, series: Errors | TargetErrors, backtest: NodeBacktest, pipeline: Pipeline) -> Self:
        nodes, sums, metric = backtest.folds.nodes, backtest.folds.sums, pipeline.metric
        mean = np.stack([forecast.mean for forecast in backtest.forecasts], 1)
        quantiles = np.stack([forecast.quantiles for forecast in backtest.forecasts], 1)
        own, own_losses = series.overall(), series.losses(metric)
        scored, count = np.isfinite(own_losses), len(own_losses)
        scored_series = np.maximum(nodes.sum(scored), 1)

        by_level, per_series, losses = {}, [own], [own_losses]
        for level, name in enumerate(nodes.level_names):
            rows = np.flatnonzero(nodes.level == level)
            weight = None if sums.weight is None else sums.weight[rows]
            forecast = mean[rows], quantiles[rows], pipeline.quantiles
            targets = None if sums.targets is None else sums.targets[rows]
            errors = errors_of(targets, sums.truth[rows], *forecast, sums.scale[rows], backtest.median[rows], weight)
            scores = errors.overall()
            by_level[name] = {"nodes": len(rows)} | scores
            # These grow with the number of series in a node, so they are divided by its mean.
            per_series.append(scores | {key: scores[key] * len(rows) / count for key in IN_UNITS})

            parts = np.nan_to_num(errors.losses(metric)) / scored_series[rows]
            parts = np.where(scored, parts[nodes.of_series[level] - rows[0]], np.nan)
            losses.append(parts * per_series[-1][metric] / (mean_of(parts) or 1))

        overall = {key: float(mean_of(np.array([scores[key] for scores in per_series], float))) for key in own}
        overall["series_left_out"] = own["series_left_out"]
        return cls(by_level | {SERIES: {"nodes": count} | own}, overall, mean_of(np.array(losses), 0))
