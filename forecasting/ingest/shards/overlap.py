"""A shard's rows without those that another file repeats or replaces, or that sum up others."""

import numpy as np
import pandas as pd

from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.shards.aggregate import ADDITIVE
from forecasting.ingest.shards.likeness import fingerprints, numbered
from forecasting.ingest.shards.placement import RowArrays
from forecasting.ingest.shards.shard_rows import NO_COPIES
from forecasting.ingest.shards.subtotals import find_subtotals
from forecasting.pipeline import Pipeline


def without_overlap(pipeline: Pipeline, rows: RowArrays, repairs: RepairLog) -> RowArrays:
    """The rows of the first source that count."""
    if "copies" in rows:
        identity = [rows[name] for name in ("copies", "series", "time", "target")]
        repeated = _repeated(rows, rows["file"], identity) & (rows["copies"] != NO_COPIES)
        rows = _without(rows, repeated, "duplicates", repairs)
    if "poll" in rows and pipeline.source.overlap == "replace" and pipeline.aggregate:
        rows = _without(rows, _replaced(rows), "replaced", repairs)
    elif "poll" in rows and pipeline.aggregate in ADDITIVE:
        identity = [values for name, values in rows.items() if name not in ("poll", "available", "file", "copies")]
        rows = _without(rows, _repeated(rows, rows["poll"], identity), "duplicates", repairs)
        del rows["poll"]  # What is left are different events, which a later poll does not overrule.
    if pipeline.aggregate in ("sum", "mean", "max") and (subtotals := find_subtotals(rows)).any():
        rows = _without(rows, subtotals, "subtotals", repairs)
    return rows


def _without(rows: RowArrays, dropped: np.ndarray, repair: str, repairs: RepairLog) -> RowArrays:
    repairs.count(repair, dropped.sum())
    return {name: values[~dropped] for name, values in rows.items()}


def _repeated(rows: RowArrays, files: np.ndarray, identity: list[np.ndarray]) -> np.ndarray:
    """A row that several files have counts as often as one of them has it. The copy that was known first is kept."""
    keys = fingerprints(*identity)
    keys = fingerprints(keys, numbered(fingerprints(keys, files)))
    # Without times of availability, the latest file has the newest covariates.
    order = np.argsort(rows.get("available", -files), kind="stable")
    repeated = np.empty(len(keys), bool)
    repeated[order] = pd.Index(keys[order]).duplicated()
    return repeated


def _replaced(rows: RowArrays) -> np.ndarray:
    """In each period of a series, the latest file with a value replaces the others, within the times that it spans."""
    frame = pd.DataFrame({name: rows[name] for name in ("series", "period", "time", "poll")})
    valued = frame[~np.isnan(rows["target"])]
    spans = valued.groupby(["series", "poll"])["time"].agg(["min", "max"])
    latest = frame.join(valued.groupby(["series", "period"])["poll"].max().rename("latest"), on=["series", "period"])
    latest = latest.fillna({"latest": -1}).astype({"latest": "int32"}).join(spans, on=["series", "latest"])
    return ((latest["poll"] < latest["latest"]) & latest["time"].between(latest["min"], latest["max"])).to_numpy()
