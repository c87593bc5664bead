"""The column that `weight` names, as a panel holds it: one value for each series, or one for each period."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE
from forecasting.ingest.shards.aggregate import ADDITIVE
from forecasting.ingest.shards.feed_cells import FeedCells


def read_weight(feeds: Sequence[FeedCells], static: pd.DataFrame) -> tuple[np.ndarray | None, np.ndarray | None]:
    """`Panel.weight` and its EARLIER values. The rows of a period add up where those of the target do."""
    pipeline, grid = feeds[0].pipeline, feeds[0].grid
    if not (name := pipeline.weight_column):
        return None, None
    if name in grid.categorical or (name in static and not pd.api.types.is_numeric_dtype(static[name])):
        raise DataRefused(
            f"The column '{name}' for 'weight' holds text. Name a column of numbers, such as revenue, or give each "
            "class a number."
        )
    if name in static:
        return static[name].to_numpy(float), None
    feed = next(feed for feed in feeds if COVARIATE + name in feed.rows)
    if grid.constant_weight:
        return np.fmax.reduce(feed.covariate(name)[0], axis=1), None
    values, earlier = feed.covariate(name, summed=pipeline.aggregate in ADDITIVE)
    return np.ascontiguousarray(values[:, : grid.length]), earlier
