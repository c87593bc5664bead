"""Which target each series belongs to, where a pipeline has several. Each has a unit of its own."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from forecasting.config.targets import TARGET_COLUMN
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline


def targets_of(labels: pd.DataFrame, pipeline: Pipeline) -> np.ndarray | None:
    """(rows,): the target of each series or node. None if the pipeline has only one."""
    return labels[TARGET_COLUMN].to_numpy(object) if pipeline.several_targets else None


def rows_of(target: str, panel: Panel) -> np.ndarray:
    return np.flatnonzero(panel.ids[TARGET_COLUMN] == target)


def rows_by_target(targets: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.flatnonzero(targets == name) for name in sorted(set(targets))}


def split_by_target(panel: Panel, pipeline: Pipeline) -> Iterator[tuple[str, Panel]]:
    """Each target that the panel has, with its series."""
    if (targets := targets_of(panel.ids, pipeline)) is None:
        return iter([(pipeline.target_name, panel)])
    return ((name, panel.select(rows)) for name, rows in rows_by_target(targets).items())


def units_of(sizes: np.ndarray, targets: np.ndarray | None) -> np.ndarray:
    """What makes the `sizes` (series, ...) of all targets comparable: their target's mean, or else 1."""
    units = np.ones(sizes.shape)
    for rows in () if targets is None else rows_by_target(targets).values():
        units[rows] = mean_of(sizes[rows], 0)
    return np.where(units > 0, units, 1)
