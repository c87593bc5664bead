"""A shard's rows of the table `scenarios`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.config.what_if import Scenario
from forecasting.forecaster.rows import Applied, forecast_rows, published_steps
from forecasting.models.contract import Forecast
from forecasting.planning.scenarios import check_labels, under_scenario
from forecasting.serving.stages import Finished, Job, draft


def _forecast(job: Job, finished: Finished, scenario: Scenario) -> Forecast:
    """Before overrides. The scenario is moved as the base was by the hierarchy.

    The models are asked again only where the plan differs in a column that they see. A fallback stays one.
    """
    model, drafted, shard = job.model, finished.draft.forecast, finished.shard
    together, differs = under_scenario(shard.together, scenario, job.pipeline.gap)
    again = np.zeros(shard.panel.series, bool)
    for name in differs.keys() - model.blend.responses.columns:
        again |= differs[name][shard.own] & ~drafted.failed
    if again.any():
        drafted = drafted.replaced(again, draft(job, shard.part(model, together, again)).forecast)
    return model.with_plan(finished.move(drafted), together.select(shard.own))


def _rows(job: Job, finished: Finished, scenario: Scenario) -> pa.Table:
    forecast, applied = _forecast(job, finished, scenario), None
    if overridden := finished.overridden:
        forecast, applied = overridden.apply(forecast), Applied(overridden, forecast.mean)
        # A planner's value holds under every plan, and so do its quantiles.
        held = overridden.changed & (forecast.mean == finished.forecast.mean)
        quantiles = np.where(held[..., None], finished.forecast.quantiles, forecast.quantiles)
        forecast = Forecast(forecast.mean, quantiles, forecast.failed)
    return forecast_rows(finished.shard.screened, forecast, job.pipeline, job.model.card.name, applied)


def scenario_rows(job: Job, finished: Finished) -> pa.Table:
    """Every row of the forecast under each scenario, sorted by series, then by scenario."""
    check_labels(job.pipeline.scenarios, job.model.blend.labels)
    published, zero = published_steps(finished.shard.panel, job.pipeline.gap)
    base, tables = np.where(zero, 0, finished.forecast.mean)[published], []
    for name, scenario in sorted(job.pipeline.scenarios.items()):
        rows = _rows(job, finished, scenario)
        rows = rows.add_column(0, "scenario", pa.repeat(name, len(rows)))
        tables.append(rows.append_column("change", pc.subtract(rows["mean"], base)))
    series = np.tile(np.nonzero(published)[0], len(tables))
    return pa.concat_tables(tables).take(series.argsort(kind="stable"))
