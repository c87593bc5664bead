"""A shard's rows of the table `totals`."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from forecasting.config.total_spans import SERIES
from forecasting.forecaster.rows import statuses
from forecasting.forecaster.suspects import Screened
from forecasting.models.contract import Forecast
from forecasting.panel.closed_times import closed_steps
from forecasting.panel.panel import Panel
from forecasting.planning.totals.elapsed import Elapsed
from forecasting.planning.totals.total_rows import RETIRED, Summands
from forecasting.planning.totals.total_windows import TotalWindow


class Retired(NamedTuple):
    """The series of a shard that get no forecast. What they sold still counts in a period that has begun."""

    panel: Panel
    among_all: np.ndarray
    """(the shard's series,): whether each is one of them."""

    @classmethod
    def of(cls, shard: Panel) -> Self:
        among_all = shard.status() == "retired"
        return cls(shard.select(np.flatnonzero(among_all)), among_all)


def closed_as_zero(forecast: Forecast, panel: Panel, gap: int) -> Forecast:
    """With exactly zero at each step that is published as zero, or not at all, because its series is closed then."""
    closed = closed_steps(panel)[:, gap:]
    if not closed.any():
        return forecast
    return forecast.moved(np.where(closed, 0, forecast.mean), lambda values: np.where(closed[..., None], 0, values))


def series_summands(
    screened: Screened,
    retired: Retired,
    forecast: Forecast,
    overridden: np.ndarray | None,
    windows: Sequence[TotalWindow],
    gap: int,
) -> Summands:
    """All the series of a shard in their order, labelled by their ids and static columns.

    `forecast` and its `overridden` steps are those of the `screened` series.
    """
    panels, is_retired = (screened.panel, retired.panel), retired.among_all
    # Where each of the shard's series stands among the active ones followed by the retired ones.
    order = np.argsort(is_retired, kind="stable").argsort()
    return Summands(
        level=SERIES,
        labels=pd.concat([panel.labels for panel in panels], ignore_index=True).iloc[order],
        elapsed=Elapsed.concat([Elapsed.of(panel, windows) for panel in panels]).select(order),
        forecast=closed_as_zero(forecast, screened.panel, gap),
        position=np.where(is_retired, RETIRED, order),
        statuses=np.append(statuses(screened, forecast), np.full(retired.panel.series, "retired"))[order],
        overridden=None if overridden is None else np.pad(overridden, ((0, retired.panel.series), (0, 0)))[order],
        counted=np.concatenate([panel.counted() for panel in panels])[order],
    )
