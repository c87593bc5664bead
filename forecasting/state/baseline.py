"""What the last accepted data looked like. One file, so it is replaced whole."""

import io
from base64 import b64decode, b64encode

import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.checksums import sealed, unsealed
from forecasting.config.key_effects import Effect, settings_with
from forecasting.errors import ForecastingError
from forecasting.pipeline import Pipeline
from forecasting.records import digest
from forecasting.services.store import to_json
from forecasting.state.run import Run
from forecasting.validation.dataset_profile import Baseline, DatasetProfile
from forecasting.validation.series_sample import RecentValues

_COLUMNS = ["series", "active", "level", "silent", "zeroed", "volume", "last_report", "reports"]
"""The first release stored none of the last three; they are then read as missing."""


def meaning(pipeline: Pipeline) -> str:
    """A digest of the keys that decide what the series are and what their values mean."""
    return digest(settings_with(Effect.MEANING, pipeline))


def read_baseline(run: Run) -> Baseline | None:
    """The stored baseline, if there is one."""
    if (content := run.store.read(run.keys.baseline)) is None:
        return None
    try:
        table = pq.ParquetFile(io.BytesIO(unsealed(content) or b"")).read()
        notes = table.schema.metadata
        recent = RecentValues.from_bytes(b64decode(notes[b"recent"])) if b"recent" in notes else None
        profile = DatasetProfile.model_validate_json(notes[b"profile"])
        return Baseline(profile, table.to_pandas().reindex(columns=_COLUMNS), recent)
    except (OSError, ValueError, KeyError, TypeError):
        if run.accept:
            return None
        raise ForecastingError(
            f"{run.store.address(run.keys.baseline)} is corrupt, or a later release wrote it. "
            "Restore it, or run with --accept to take the present data as the baseline."
        ) from None


def write_baseline(run: Run, baseline: Baseline) -> None:
    """Replace the baseline, unless a run with a later `as_of` has written it."""
    table = pa.Table.from_pandas(baseline.series[_COLUMNS], preserve_index=False)
    content = io.BytesIO()
    recent = {"recent": b64encode(baseline.recent.to_bytes())} if baseline.recent else {}
    table = table.replace_schema_metadata({"profile": to_json(baseline.profile)} | recent)
    pq.write_table(table, content, compression="zstd")
    while True:
        tag, stored = run.store.tag(run.keys.baseline), read_baseline(run)
        if stored and (stored.profile == baseline.profile or stored.profile.as_of > baseline.profile.as_of):
            return
        if run.store.swap(run.keys.baseline, sealed(content.getvalue()), tag):
            return
