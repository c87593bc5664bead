"""From a shard's panel to its part of the forecast and of each table, in four stages.

1. `draft`, for each shard: the model's forecast. With a hierarchy, `draft_sums` is what stage 2 needs of it.
2. `reconcile`, once: forecast the upper nodes, and solve for how far each series must move.
3. `finish`, for each shard: the final forecast, from which `part_of` makes the shard's rows of each output.
4. `upper_rows`, once: the upper levels' rows of `totals`.

Stages 2 and 4 run only with a hierarchy. Nothing here stores anything: the steps keep what passes between stages in the
store, and `in_memory` runs all four on one shard.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from forecasting.forecaster.rows import Applied, forecast_input, forecast_rows
from forecasting.forecaster.suspects import Screened
from forecasting.models.contract import Forecast
from forecasting.panel.closed_times import closed_steps
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.overrides import Overridden, warn_of_retired
from forecasting.planning.totals.total_rows import Summands, total_rows
from forecasting.planning.totals.total_windows import total_windows
from forecasting.serving.arrays import Arrays
from forecasting.serving.outputs import FORECAST, tables_of
from forecasting.serving.series_totals import Retired, series_summands

if TYPE_CHECKING:
    from forecasting.forecaster.forecaster import Forecaster


@dataclass(frozen=True)
class Job:
    """What all the shards of one forecast share."""

    model: "Forecaster"
    pipeline: Pipeline
    """As the file is now. The model's card has it as it was at the fit."""
    trusted: tuple[str, ...] = ()
    """The periods in which a person has accepted a change."""
    overrides: pa.Table | None = None
    """As `read_overrides` gives them. None where there is no such source."""


class ShardInput(NamedTuple):
    """The series of one shard that get a forecast."""

    screened: Screened
    together: Panel
    """What the model is shown: these series, and those of other shards with which it reads them in groups."""
    own: np.ndarray
    """The positions of the shard's series in `together`."""
    retired: Retired | None
    """The shard's other series. Kept only for `totals`."""

    @property
    def panel(self) -> Panel:
        return self.screened.panel

    def part(self, model: "Forecaster", together: Panel, chosen: np.ndarray) -> "ShardInput":
        """What `draft` needs to forecast only the `chosen` (series,), from a changed copy of `together`."""
        own = self.own[chosen]
        shown, panel = model.needed_for(together, own), together.select(own)
        screened = Screened(panel, self.screened.suspect[chosen], panel)
        return self._replace(screened=screened, together=together.select(shown), own=np.searchsorted(shown, own))


class Draft(NamedTuple):
    """A shard's forecast before reconciliation."""

    by_model: Forecast
    """What the rules for a forecast judge."""
    forecast: Forecast
    """With a fallback in place of each forecast that is far from its history.

    It lacks the effect of the plan for monotone columns. That comes last, so that nothing after it can turn it round.
    """


@dataclass(frozen=True)
class Finished:
    """A shard with its forecast as it is published."""

    shard: ShardInput
    draft: Draft
    reconciled: Forecast
    """The draft's forecast, reconciled if there is a hierarchy, and with the plan for monotone columns."""
    forecast: Forecast
    """After overrides too."""
    overridden: Overridden | None = None
    """Which steps are overridden. Its `apply` does the same to any other forecast of these series."""
    move: Callable[[Forecast], Forecast] = lambda forecast: forecast
    """Does to any other draft of these series what the reconciliation did to this one."""

    @property
    def applied(self) -> Applied | None:
        return Applied(self.overridden, self.reconciled.mean) if self.overridden else None


def shard_input(job: Job, panel: Panel, before: Iterable[Panel] = (), after: Iterable[Panel] = ()) -> ShardInput:
    """The shards `before` and `after` this one are gone through only if the model reads some of its series in groups.

    Only a pipeline small enough to be trained on whole has groups, so there is seldom another shard.
    """
    if job.overrides:
        warn_of_retired(job.overrides, panel)
    screened = forecast_input(panel, job.trusted)
    own = np.arange(screened.panel.series)
    retired = Retired.of(panel) if "totals" in tables_of(job.pipeline) else None
    if not job.model.grouped(screened.panel).any():
        return ShardInput(screened, screened.panel, own, retired)

    def grouped_series(other: Panel) -> Panel:
        series = forecast_input(other, job.trusted).panel
        return series.select(np.flatnonzero(job.model.grouped(series)))

    earlier = [*map(grouped_series, before)]
    together = Panel.concat([*earlier, screened.panel, *map(grouped_series, after)])
    return ShardInput(screened, together, own + sum(part.series for part in earlier), retired)


def draft(job: Job, shard: ShardInput) -> Draft:
    model, unplanned = job.model, job.model.without_plan(shard.together)
    forecast = model.forecast(unplanned).select(shard.own)
    by_model = model.with_plan(forecast, shard.panel)
    if str(shard.panel.origin) in job.trusted:
        return Draft(by_model, forecast)
    own = unplanned if unplanned.series == len(shard.own) else unplanned.select(shard.own)
    return Draft(by_model, model.with_fallbacks(forecast, own))


def draft_sums(job: Job, shard: ShardInput, drafted: Draft) -> Arrays:
    """What `reconcile` needs to know of this shard's draft."""
    from forecasting.serving.reconciling import series_facts

    return series_facts(job.model, shard.panel, drafted.forecast)


def reconcile(job: Job, sums: Iterable[Arrays], shards: Iterable[ShardInput]) -> Arrays:
    """The upper nodes' forecasts and what each series must move, from all `shards` and their `draft_sums` in turn.

    The nodes' histories are summed here, series by series, so that not even their rounding depends on the shards.
    """
    from forecasting.serving.reconciling import solve

    return solve(job.model, sums, (job.model.without_plan(shard.panel) for shard in shards))


def finish(job: Job, shard: ShardInput, drafted: Draft, reconciliation: Arrays | None) -> Finished:
    """Reconcile the draft, unless `reconciliation` is None. Then put in the monotone columns, and the overrides."""

    def move(forecast: Forecast) -> Forecast:
        if reconciliation is None:
            return forecast
        from forecasting.serving.reconciling import apply_moves

        return apply_moves(job.model, reconciliation, shard.panel, forecast)

    reconciled = job.model.with_plan(move(drafted.forecast), shard.panel)
    if job.overrides is None:
        return Finished(shard, drafted, reconciled, reconciled, move=move)
    floors = job.model.blend.output.floors(shard.panel.known_at(shard.panel.length))
    overridden = Overridden.of(job.overrides, shard.panel, job.pipeline.gap, floors, job.pipeline.bounds)
    return Finished(shard, drafted, reconciled, overridden.apply(reconciled), overridden, move)


def final_sums(job: Job, finished: Finished) -> Arrays:
    """What `upper_rows` needs to know of this shard's final forecast."""
    from forecasting.serving.node_totals import before_overrides_as_arrays, summands_as_arrays

    sums = summands_as_arrays(summands_of(job, finished), job.pipeline)
    if finished.overridden is None:
        return sums
    closed = closed_steps(finished.shard.panel)[:, job.pipeline.gap :]
    return sums | before_overrides_as_arrays(finished.reconciled, finished.overridden, closed)


def upper_rows(job: Job, reconciliation: Arrays, sums: Iterable[Arrays], calendar: Panel) -> pa.Table:
    """The first rows of `totals`, from the `final_sums` of all shards in turn. `calendar` is any shard's panel."""
    from forecasting.serving.node_totals import node_rows

    return node_rows(job.model, job.pipeline, reconciliation, sums, calendar)


def _forecast_part(job: Job, finished: Finished) -> pa.Table:
    return forecast_rows(
        finished.shard.screened, finished.forecast, job.pipeline, job.model.card.name, finished.applied
    )


def summands_of(job: Job, finished: Finished) -> Summands:
    """What the totals over time of a shard's series are made of. Their `elapsed` adds up to that of the nodes."""
    shard, pipeline = finished.shard, job.pipeline
    assert shard.retired is not None
    windows = total_windows(shard.panel, pipeline)
    changed = finished.overridden.changed if finished.overridden else None
    return series_summands(shard.screened, shard.retired, finished.forecast, changed, windows, pipeline.gap)


def _totals_part(job: Job, finished: Finished) -> pa.Table:
    panel = finished.shard.panel
    windows = total_windows(panel, job.pipeline)
    return total_rows(summands_of(job, finished), windows, job.model.blend.totals, panel.times, job.pipeline)


def _scenarios_part(job: Job, finished: Finished) -> pa.Table:
    from forecasting.serving.scenario_part import scenario_rows

    return scenario_rows(job, finished)


def _explanations_part(job: Job, finished: Finished) -> pa.Table:
    from forecasting.serving.explanation_part import explanation_rows

    return explanation_rows(job, finished)


_PARTS: dict[str, Callable[[Job, Finished], pa.Table]] = {
    FORECAST: _forecast_part,
    "totals": _totals_part,
    "scenarios": _scenarios_part,
    "explanations": _explanations_part,
}


def part_of(output: str, job: Job, finished: Finished) -> pa.Table:
    """A shard's rows of the forecast or of a table.

    Parts are published one after another. So that the shards do not show, every part of an output has the same
    columns and types, also one without rows, and is sorted by series first.
    """
    return _PARTS[output](job, finished)
