"""One shard's rows to a Panel, by the rules that the pipeline declares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from forecasting.config.flag_labels import PLAIN_FLAGS
from forecasting.ingest.feeds.typed_rows import COVARIATE
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.shards.declared_days import with_declared_days
from forecasting.ingest.shards.feed_cells import FeedCells
from forecasting.ingest.shards.overlap import without_overlap
from forecasting.ingest.shards.placement import cells_with_rows
from forecasting.ingest.shards.shard_rows import ID, KEY, LABEL, STATIC, Shard
from forecasting.ingest.shards.target import clean_target
from forecasting.ingest.shards.twins import count_twins
from forecasting.ingest.shards.weight_column import read_weight
from forecasting.panel.grid import Grid
from forecasting.panel.panel import WEIGHT, Panel
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class Cleaned:
    panel: Panel
    repairs: dict[str, int]
    set_aside: pd.DataFrame
    twins: pd.DataFrame


def clean(pipeline: Pipeline, grid: Grid, shard: Shard) -> Cleaned:
    """The panel of one shard. It depends neither on the order of the rows nor on the other series in the shard."""
    table, rows = shard.series, shard.read(pipeline)
    ids, repairs, width = shard.columns(ID), RepairLog(), grid.length + pipeline.reach
    rows[0] = without_overlap(pipeline, rows[0], repairs)
    feeds = [
        FeedCells(pipeline, grid, ids, part, table[KEY + str(n)].to_numpy() if n else None)
        for n, part in enumerate(rows)
    ]
    has_row = cells_with_rows(rows[0]["series"], np.minimum(rows[0]["period"], width), (len(ids), width + 1))
    if pipeline.aggregate is None and "available" not in rows[0]:
        repairs.count("duplicates", np.count_nonzero(rows[0]["period"] < width) - np.count_nonzero(has_row[:, :width]))
    target = clean_target(feeds[0], has_row[:, : grid.length], repairs)

    covariates, earlier = {}, dict(target.earlier)
    for name in (*pipeline.future, *pipeline.past):
        feed = next(feed for feed in feeds if COVARIATE + name in feed.rows)
        covariates[name], earlier[name] = feed.covariate(name)
    static, labels = shard.columns(STATIC), ids.join(shard.columns(LABEL))
    weight, earlier[WEIGHT] = read_weight(feeds, shard.columns(STATIC))
    panel = Panel(
        ids=ids,
        times=grid.times(np.arange(width)),
        frequency=grid.frequency,
        target=target.values,
        static=static,
        future={name: covariates[name] for name in pipeline.future},
        past={name: covariates[name] for name in pipeline.past},
        categorical=frozenset(grid.categorical),
        fill=pipeline.fill if pipeline.fill in ("forward", "interpolate") else None,
        retire_after=grid.retire_after,
        masked=target.masked,
        presence=target.presence,
        calendar=grid.calendar,
        weight=weight,
        earlier={name: cells for name, cells in earlier.items() if cells is not None},
        written={name: labels[name].replace(PLAIN_FLAGS).to_numpy(object) for name in static.select_dtypes("number")},
    )
    panel = with_declared_days(panel, pipeline, grid, feeds, labels, shard.events)
    # A series whose rows all lie beyond the last step does not exist yet.
    exists = has_row[:, :width].any(axis=1)
    panel = panel if exists.all() else panel.select(np.flatnonzero(exists))
    return Cleaned(panel, repairs.counts, repairs.examples, count_twins(pipeline, grid, rows[0]))
