"""What the last accepted data looked like. One file, so it is replaced whole."""

import io
from datetime import datetime, timedelta
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.errors import ForecastingError
from forecasting.pipeline import Pipeline
from forecasting.records import Stored, digest
from forecasting.services.store import encode
from forecasting.steps.run import Run

_PATH = "state/baseline.parquet"
_COLUMNS = ["series", "active", "level", "silent", "zeroed"]


class Profile(Stored):
    """The figures of a whole dataset."""

    dataset: str
    as_of: datetime
    meaning: str
    """Profiles are comparable only where this is equal."""
    period: timedelta
    periods: int
    observed_until: datetime
    rows: int
    set_aside: int
    observations: int
    held_back: int
    """The rows after the origin, in periods that too few series have reported."""
    missing_share: float
    """Of the periods between each series' first and last observation."""
    blank_share: float
    """The part of that which is due to rows that came without a value."""
    jumps: tuple[str, ...]
    """The periods with a jump in scale, or nearly one."""


class Baseline(NamedTuple):
    profile: Profile
    series: pd.DataFrame
    """Of the summary, at least the columns that are stored."""


def meaning(pipeline: Pipeline) -> str:
    """A digest of the keys that decide what the series are and what their values mean."""
    keys = {"id", "time", "target", "frequency", "timezone", "label", "aggregate", "fill", "bounds", "mask"}
    return digest(pipeline.model_dump(include=keys | {"layout", "missing_values", "available_at"}))


def read_baseline(run: Run) -> Baseline | None:
    """The stored baseline, if there is one."""
    if (content := run.store.read(run.key(_PATH))) is None:
        return None
    try:
        table = pq.ParquetFile(io.BytesIO(content), page_checksum_verification=True).read()
        return Baseline(Profile.model_validate_json(table.schema.metadata[b"profile"]), table.to_pandas())
    except (OSError, ValueError, KeyError, TypeError):
        if run.accept:
            return None
        raise ForecastingError(
            f"{run.store.address(run.key(_PATH))} is corrupt, or a later release wrote it. "
            "Restore it, or run with --accept to take the present data as the baseline."
        ) from None


def write_baseline(run: Run, baseline: Baseline) -> None:
    """Replace the baseline, unless a run with a later `as_of` has written it."""
    table = pa.Table.from_pandas(baseline.series[_COLUMNS], preserve_index=False)
    content = io.BytesIO()
    table = table.replace_schema_metadata({"profile": encode(baseline.profile)})
    pq.write_table(table, content, compression="zstd", write_page_checksum=True)
    while True:
        tag, stored = run.store.tag(run.key(_PATH)), read_baseline(run)
        if stored and (stored.profile == baseline.profile or stored.profile.as_of > baseline.profile.as_of):
            return
        if run.store.swap(run.key(_PATH), content.getvalue(), tag):
            return
