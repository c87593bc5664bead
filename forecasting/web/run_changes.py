"""What changed since the last run, over the periods that both forecasts cover."""

from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple, Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecasting.panel.panel import series_names
from forecasting.report.axes import Axis
from forecasting.report.charts import bar_axis
from forecasting.report.drawing import Drawing
from forecasting.services.store import Store, StoredObject
from forecasting.state.table_rows import opened, summed_rows
from forecasting.web.plan_views import by_size, largest_first, lines_ahead

_MOVERS = 10


def model_and_overrides(means: pd.DataFrame) -> pd.DataFrame:
    """The parts of a forecast that has no explanations, from `SeriesForecast.means`."""
    return pd.DataFrame({"the model's forecast": means["model_mean"], "override": means["mean"] - means["model_mean"]})


class ChangeSinceLastRun(NamedTuple):
    """Of one series or node. Figures are averages over their periods."""

    periods: int
    """How many both forecasts cover."""
    before: float
    now: float
    parts: dict[str, float]
    """How much of the change lies in each part of the forecast, largest first."""
    axis: Axis
    arrived: int
    """How many periods of the last forecast have since been observed."""
    expected: float
    observed: float
    drawing: Drawing

    @classmethod
    def of(cls, before: pd.DataFrame, now: pd.DataFrame, history: pd.Series, period: timedelta) -> Self:
        """The columns of each frame add up to its forecast's mean.

        Times match within half a period, since weeks that shift at new year move the grid.
        """
        earlier = before.reindex(now.index, method="nearest", tolerance=period / 2).dropna()
        later, last_means = now.loc[earlier.index], before.sum(axis=1)
        moved = largest_first(by_size(later.sub(earlier, fill_value=0), later.sum(axis=1)).mean())
        observed = history.reindex(before.index, method="nearest", tolerance=period / 2).dropna()
        lines = {"The last run": (last_means, "expected"), "This run": (now.sum(axis=1), "forecast")}
        lines |= {"What happened": (observed, "truth")} if len(observed) else {}
        return cls(
            periods=len(later),
            before=earlier.sum(axis=1).mean(),
            now=later.sum(axis=1).mean(),
            parts=moved.to_dict(),
            axis=bar_axis(moved),
            arrived=len(observed),
            expected=last_means[observed.index].mean(),
            observed=observed.mean(),
            drawing=lines_ahead(lines, "This run's forecast beside the last run's"),
        )


class Mover(NamedTuple):
    name: str
    ids: list[str]
    before: float
    now: float


class Movers(NamedTuple):
    """Figures are sums over the periods and the series that both forecasts cover."""

    series: int
    added: int
    dropped: int
    before: float
    now: float
    rises: list[Mover]
    falls: list[Mover]
    axis: Axis


def _time_range(file: pq.ParquetFile, time: str) -> tuple[pd.Timestamp, pd.Timestamp]:
    column = file.schema_arrow.names.index(time)
    ranges = [file.metadata.row_group(group).column(column).statistics for group in range(file.num_row_groups)]
    return pd.Timestamp(min(known.min for known in ranges)), pd.Timestamp(max(known.max for known in ranges))


def _sums_by_series(file: pq.ParquetFile, first: pd.Timestamp, last: pd.Timestamp) -> pd.Series:
    """By the series' ids. The id columns come first, then time."""
    *ids, time = file.schema_arrow.names[: file.schema_arrow.names.index("step")]

    def between(rows: pa.Table) -> pa.Table:
        start, end = (pa.scalar(edge, rows[time].type) for edge in (first, last))
        return rows.filter(pc.and_(pc.greater(rows[time], start), pc.less(rows[time], end)))

    sums = summed_rows(file, ids, "mean", between, [time]).to_pandas()
    return sums["mean"].set_axis(pd.MultiIndex.from_frame(sums[ids], names=range(len(ids))))


@lru_cache(maxsize=16)
def movers(
    store: Store, earlier: StoredObject, later: StoredObject, period: timedelta, target: str | None
) -> Movers | None:
    """The series whose forecast rose and fell most. None if the two files share no period of any series.

    With several targets, only the series of one `target` are compared.
    """
    ranges, sums = [], []
    for entry in (earlier, later):
        with opened(store, entry) as file:
            if not file.num_row_groups:
                return None
            ranges.append(_time_range(file, file.schema_arrow.names[file.schema_arrow.names.index("step") - 1]))
    starts, ends = zip(*ranges, strict=True)
    for entry in (earlier, later):
        with opened(store, entry) as file:
            sums.append(_sums_by_series(file, max(starts) - period / 2, min(ends) + period / 2))
    if target is not None:
        sums = [own[own.index.get_level_values(-1) == target] for own in sums]
    both = pd.concat(sums, axis=1, join="inner", keys=["before", "now"])
    if both.empty:
        return None
    change = both["now"] - both["before"]
    rises, falls = change[change > 0].nlargest(_MOVERS), change[change < 0].nsmallest(_MOVERS)

    def listed(chosen: pd.Series) -> list[Mover]:
        names = series_names(chosen.index.to_frame(index=False))
        return [Mover(name, list(ids), *both.loc[ids]) for name, ids in zip(names, chosen.index, strict=True)]

    added, dropped = (len(own) - len(both) for own in reversed(sums))
    before, now = both.sum()
    return Movers(len(both), added, dropped, before, now, listed(rises), listed(falls), bar_axis([*rises, *falls]))
