"""Possible futures of each series, for questions that no table of quantiles answers."""

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import UsageError
from forecasting.forecaster.rows import key_columns, published_steps
from forecasting.serving.series_totals import closed_as_zero
from forecasting.serving.stages import Finished, Job

_MOST_PATHS, _MOST_VALUES = 100_000, 250_000_000
"""The values then take 2 GB."""


def check_request(job: Job, series: int, count: int, seed: int) -> None:
    """Raises UsageError unless `count` paths of so many `series` can be drawn."""
    horizon = job.pipeline.horizon
    if not job.pipeline.totals:
        raise UsageError(
            "Sample paths need a model whose backtest has learned how the errors of its steps go together. "
            f"Fit it with 'totals', as in totals={horizon}."
        )
    if not isinstance(count, int | np.integer) or not 1 <= count <= _MOST_PATHS:
        raise UsageError(f"'count' must be a whole number from 1 to {_MOST_PATHS:,}, not {count!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise UsageError(f"'seed' must be a whole number from 0 up, not {seed!r}.")
    if series * horizon * int(count) > _MOST_VALUES:
        raise UsageError(
            f"{count:,} paths of {series:,} series and {horizon} steps are more than {_MOST_VALUES:,} values. "
            "Ask for fewer paths, or give the history of fewer series."
        )


def path_frame(job: Job, finished: Finished, count: int, seed: int) -> pd.DataFrame:
    """The forecast's rows, indexed by the ids and the time, with a column for each path."""
    panel, pipeline = finished.shard.panel, job.pipeline
    forecast = closed_as_zero(finished.forecast, panel, pipeline.gap)
    paths = job.model.blend.totals.paths(forecast, panel.ids, count, seed, panel.counted())
    published = published_steps(panel, pipeline.gap)[0]
    rows = pa.table(key_columns(panel, pipeline, published)).to_pandas()
    return pd.DataFrame(
        paths[published], rows.set_index(list(rows)).index, pd.RangeIndex(count, name="path"), copy=False
    )
