"""What goes wrong with feeds. Each accident turns a healthy table into the files that arrive instead."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from forecasting.pipeline import Pipeline

UNIT_FACTORS = (1000, 100, 10, 2.2, 1 / 2.2, 0.1, 0.01, 0.001)
Files = list[pd.DataFrame]


class Scene(NamedTuple):
    rows: pd.DataFrame
    new: pd.Series
    """Which rows are for periods that the last run had not seen finished."""
    pipeline: Pipeline
    period: pd.Timedelta
    random: np.random.Generator

    @property
    def covariates(self) -> list[str]:
        return [*self.pipeline.future, *self.pipeline.past]

    def new_or_all(self) -> pd.Series:
        """An accident strikes the new rows or the whole export, equally often."""
        return self.new | (self.random.random() < 0.5)

    def some_series(self, share: float) -> pd.Series:
        names = self.rows["unique_id"].unique().tolist()
        return self.rows["unique_id"].isin(self.random.choice(names, max(round(share * len(names)), 1), replace=False))

    def scaled(self, column: str, factor: float, where: pd.Series) -> Files:
        return [self.rows.assign(**{column: self.rows[column] * np.where(where, factor, 1)})]


def redelivery(scene: Scene) -> Files:
    """The rows come again, in a second file or appended to the first. It matters only where rows are summed."""
    if scene.pipeline.aggregate != "sum":
        return []
    files = [scene.rows, scene.rows[scene.new_or_all() & scene.rows["y"].notna()]]
    return files if scene.random.random() < 0.5 else [pd.concat(files, ignore_index=True)]


def truncation(scene: Scene) -> Files:
    """The file, which is sorted by series, breaks off; or the new periods are only partly loaded."""
    if scene.random.random() < 0.5:
        return [scene.rows.head(int(len(scene.rows) * scene.random.uniform(0.5, 0.95)))]
    return scene.scaled("y", scene.random.uniform(0.1, 0.5), scene.new)


def unit_of_the_target(scene: Scene) -> Files:
    """In all series, or in a quarter of them."""
    where = scene.new_or_all() & scene.some_series(scene.random.choice([1, 0.25]))
    return scene.scaled("y", scene.random.choice(UNIT_FACTORS), where)


def unit_of_a_covariate(scene: Scene) -> Files:
    """Or zeros in its place."""
    if not scene.covariates:
        return []
    column = str(scene.random.choice(scene.covariates))
    return scene.scaled(column, scene.random.choice([*UNIT_FACTORS, 0]), scene.new_or_all())


def shifted_dates(scene: Scene) -> Files:
    """The whole export is dated up to a week, or three longer periods, too early or too late."""
    times = pd.DatetimeIndex(scene.rows["ds"].unique()).sort_values()
    steps = int(scene.random.choice([-1, 1]) * scene.random.integers(1, 8 if scene.period.days < 7 else 4))
    offset = pd.DateOffset(months=steps) if scene.period.days >= 28 else steps * (times[1:] - times[:-1]).min()
    return [scene.rows.assign(ds=scene.rows["ds"] + offset)]


def lost_series(scene: Scene) -> Files:
    if scene.rows["unique_id"].nunique() < 2:
        return []
    return [scene.rows[~scene.some_series(scene.random.uniform(0.05, 0.5))]]


def stuck_values(scene: Scene) -> Files:
    """The new periods repeat each series' last value."""
    rows = scene.rows
    last = rows["y"].mask(scene.new).groupby(rows["unique_id"]).ffill()
    return [rows.assign(y=rows["y"].mask(scene.new & rows["y"].notna(), last))]


def swapped_columns(scene: Scene) -> Files:
    """Two of the target and the covariates."""
    if not scene.covariates:
        return []
    rows, (one, other) = scene.rows, scene.random.choice(["y", *scene.covariates], 2, replace=False).tolist()
    where = scene.new_or_all() & rows[one].notna() & rows[other].notna()
    return [rows.assign(**{one: rows[one].mask(where, rows[other]), other: rows[other].mask(where, rows[one])})]


ACCIDENTS: dict[str, Callable[[Scene], Files]] = {
    accident.__name__.replace("_", " "): accident
    for accident in (
        redelivery,
        truncation,
        unit_of_the_target,
        unit_of_a_covariate,
        shifted_dates,
        lost_series,
        stuck_values,
        swapped_columns,
    )
}
"""An accident that cannot happen to a feed gives no files."""
