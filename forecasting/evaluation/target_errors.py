"""The scores of several targets: each is scored by itself, and they count alike in the mean."""

from collections.abc import Sequence

import numpy as np

from forecasting.config.targets import IN_UNITS
from forecasting.evaluation.metrics import Errors
from forecasting.panel.by_target import rows_by_target
from forecasting.panel.missing import mean_of


def _mean_over_targets(scores: Sequence[dict[str, np.ndarray]] | Sequence[dict[str, float]]) -> dict[str, np.ndarray]:
    means = {name: mean_of(np.array([each[name] for each in scores], float), 0) for name in scores[0]}
    return means | {name: means[name] * np.nan for name in IN_UNITS}


class TargetErrors:
    """Answers as `Errors` does. MAE and RMSE are NaN, except by target and by series."""

    def __init__(self, errors: dict[str, Errors], rows: dict[str, np.ndarray]) -> None:
        self._errors = errors
        self._order = np.concatenate(list(rows.values())).argsort()

    def by_target(self) -> dict[str, dict[str, float]]:
        return {name: errors.overall() for name, errors in self._errors.items()}

    def overall(self) -> dict[str, float]:
        scores = list(self.by_target().values())
        means = {name: float(value) for name, value in _mean_over_targets(scores).items()}
        return means | {"series_left_out": sum(each["series_left_out"] for each in scores)}

    def by_step(self) -> dict[str, np.ndarray]:
        return _mean_over_targets([errors.by_step() for errors in self._errors.values()])

    def by_series(self) -> dict[str, np.ndarray]:
        parts = [errors.by_series() for errors in self._errors.values()]
        return {name: np.concatenate([part[name] for part in parts])[self._order] for name in parts[0]}

    def losses(self, metric: str) -> np.ndarray:
        """Those of a target with fewer scored windows are larger, so that the plain mean is the overall `metric`."""
        parts = [errors.losses(metric) for errors in self._errors.values()]
        counts = np.array([np.isfinite(part).sum() for part in parts])
        factors = counts.sum() / np.maximum(np.count_nonzero(counts) * counts, 1)
        return np.concatenate([part * factor for part, factor in zip(parts, factors, strict=True)])[self._order]


def errors_of(
    targets: np.ndarray | None,
    truth: np.ndarray,
    mean: np.ndarray,
    quantiles: np.ndarray,
    levels: Sequence[float],
    scale: np.ndarray,
    median: np.ndarray | None = None,
    weight: np.ndarray | None = None,
) -> Errors | TargetErrors:
    """`targets` (series,) is None for a single target. The other arguments are those of `Errors`."""
    if targets is None:
        return Errors(truth, mean, quantiles, levels, scale, median, weight)

    def own_errors(rows: np.ndarray) -> Errors:
        optional = (None if values is None else values[rows] for values in (median, weight))
        # Unscaled errors would be in this target's unit, and swamp the others'.
        return Errors(truth[rows], mean[rows], quantiles[rows], levels, scale[rows], *optional, may_be_unscaled=False)

    rows = rows_by_target(targets)
    return TargetErrors({name: own_errors(own) for name, own in rows.items()}, rows)


def score_window(
    truth: np.ndarray,
    mean: np.ndarray,
    quantiles: np.ndarray,
    levels: Sequence[float],
    scale: np.ndarray,
    weight: np.ndarray | None = None,
    targets: np.ndarray | None = None,
) -> Errors | TargetErrors:
    """The errors of one window: `truth` is (series, horizon), `scale` (series,), and `weight` (series, 1)."""
    return errors_of(targets, truth[:, None], mean[:, None], quantiles[:, None], levels, scale[:, None], weight=weight)
