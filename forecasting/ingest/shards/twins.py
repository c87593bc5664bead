"""How many of the newest rows have an exact twin. Where rows are added up, a load that ran twice shows in this."""

from datetime import timedelta

import numpy as np
import pandas as pd

from forecasting.ingest.shards.aggregate import ADDITIVE
from forecasting.ingest.shards.likeness import fingerprints
from forecasting.ingest.shards.placement import RowArrays
from forecasting.panel.grid import Grid
from forecasting.pipeline import Pipeline

_SPAN, _FEWEST_PERIODS = timedelta(days=28), 12
"""Only the rows of this last span are counted, and of this many periods at least."""


def count_twins(pipeline: Pipeline, grid: Grid, rows: RowArrays) -> pd.DataFrame:
    """By period: the `distinct_rows` with a value other than zero, and the `twinned_rows` among them.

    Rows are twins if they agree in series, time and value, and a row is twinned if it comes in pairs only.
    """
    periods, twinned = np.zeros(0, int), np.zeros(0, bool)
    # With `available_at`, a second row for a time is a revision and is not added.
    if pipeline.aggregate in ADDITIVE and "available" not in rows:
        first = grid.length - max(_SPAN // grid.period, _FEWEST_PERIODS)
        newest = np.flatnonzero(
            (rows["period"] >= first) & (rows["period"] < grid.length) & (np.abs(rows["target"]) > 0)
        )
        keys = fingerprints(*(rows[name][newest] for name in ("series", "time", "target")))
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        periods, twinned = rows["period"][newest[firsts]], counts % 2 == 0
    counted = {"distinct_rows": periods, "twinned_rows": periods[twinned]}
    return pd.DataFrame({name: np.bincount(found, minlength=grid.length) for name, found in counted.items()})
