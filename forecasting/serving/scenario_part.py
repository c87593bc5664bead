"""A shard's rows of the table `scenarios`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.config.what_if import Scenario
from forecasting.forecaster.rows import Applied, forecast_rows, published_steps
from forecasting.models.contract import Forecast
from forecasting.planning.scenarios import under_scenario
from forecasting.serving.stages import Finished, Job, draft


def _drafted(job: Job, finished: Finished, scenario: Scenario) -> Forecast:
    """Only the series whose plan differs are forecast again. One that a fallback serves keeps it."""
    base, shard = finished.draft.forecast, finished.shard
    together, differs = under_scenario(shard.together, scenario, job.pipeline.gap)
    again = np.any([*differs.values()], axis=0)[shard.own] & ~base.failed
    if not again.any():
        return base
    return base.replaced(again, draft(job, shard.part(job.model, together, again)).forecast)


def _rows(job: Job, finished: Finished, scenario: Scenario) -> pa.Table:
    """The scenario is moved as the base was by the hierarchy, and gets the same overrides."""
    forecast, applied = finished.move(_drafted(job, finished, scenario)), None
    if overridden := finished.overridden:
        forecast, applied = overridden.apply(forecast), Applied(overridden, forecast.mean)
        # A planner's value holds under every plan, and so do its quantiles.
        held = overridden.changed & (forecast.mean == finished.forecast.mean)
        quantiles = np.where(held[..., None], finished.forecast.quantiles, forecast.quantiles)
        forecast = Forecast(forecast.mean, quantiles, forecast.failed)
    return forecast_rows(finished.shard.screened, forecast, job.pipeline, job.model.card.name, applied)


def scenario_rows(job: Job, finished: Finished) -> pa.Table:
    """Every row of the forecast under each scenario, sorted by series, then by scenario."""
    published, zero = published_steps(finished.shard.panel, job.pipeline.gap)
    base, tables = np.where(zero, 0, finished.forecast.mean)[published], []
    for name, scenario in sorted(job.pipeline.scenarios.items()):
        rows = _rows(job, finished, scenario)
        rows = rows.add_column(0, "scenario", pa.repeat(name, len(rows)))
        tables.append(rows.append_column("change", pc.subtract(rows["mean"], base)))
    series = np.tile(np.nonzero(published)[0], len(tables))
    return pa.concat_tables(tables).take(series.argsort(kind="stable"))
