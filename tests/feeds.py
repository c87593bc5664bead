"""A pipeline whose feed a test rewrites, taken through the gate."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from forecasting.pipeline import parse_pipeline
from forecasting.state.run import Run
from forecasting.steps.ingest import ingest
from forecasting.steps.validate import clean_shard, validate

START = datetime(2026, 1, 1, tzinfo=UTC)


def sales(days=120, shops=10):
    """Daily rows from START. A longer frame extends a shorter one."""
    noise = np.random.default_rng(0).uniform(0.8, 1.2, (400, shops))[:days]
    units = (noise * 100 * np.arange(1, shops + 1) * (1 + np.arange(days)[:, None] % 7 / 10)).round()
    dates = pd.date_range(START.date(), periods=days)
    frame = pd.DataFrame(units, dates, [f"shop{number}" for number in range(shops)])
    return frame.rename_axis(index="date", columns="shop").stack().rename("units").reset_index()


def make_run(folder, day=120, keys=None, **flags):
    """A run on the morning after `day` days of sales."""
    defaults = {"source": "sales.csv", "id": "shop", "time": "date", "target": "units", "horizon": 7}
    pipeline = parse_pipeline(defaults | {"name": "sales", "folder": str(folder)} | (keys or {}), "sales.yaml")
    as_of = START + timedelta(days=day, hours=5)
    return Run(**{"pipeline": pipeline, "as_of": as_of, "started": as_of} | flags)


def pass_gate(run):
    dataset = ingest(run)
    for shard in range(dataset.shards):
        clean_shard(run, dataset, shard)
    return validate(run, dataset)


def deliver(folder, frame, day=120, keys=None, **flags):
    """Write the feed, and take it through the gate."""
    frame.to_csv(folder / "sales.csv", index=False)
    return pass_gate(make_run(folder, day, keys, **flags))
