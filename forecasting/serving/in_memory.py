"""All the stages at once, on a DataFrame: what `Model` and the registered model do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.key_effects import KEY_EFFECTS, Effect
from forecasting.config.table_names import SWITCHED_ON_BY, known_table
from forecasting.config.what_if import check_scenarios_on_data
from forecasting.errors import UsageError
from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.format_1_schema import format_1_schema
from forecasting.ingest.formats.frames import Frame
from forecasting.ingest.from_frame import Events, FrameOrPath, read_frames
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline, parse_pipeline
from forecasting.serving import stages
from forecasting.serving.arrays import Arrays
from forecasting.serving.outputs import FORECAST, reconciles, tables_of
from forecasting.serving.sample_paths import check_request, path_frame
from forecasting.serving.stages import Finished, Job


def pipeline_with(model: Forecaster, keys: Mapping[str, Any]) -> Pipeline:
    """The model's pipeline with other values for `keys`, which must be ones that need no new fit."""
    free = [key for key, effects in KEY_EFFECTS.items() if Effect.SERVING in effects and Effect.TASK not in effects]
    if fixed := [key for key in keys if key not in free]:
        raise UsageError(f"'{fixed[0]}' cannot be set for a prediction. These keys can: {', '.join(free)}.")
    fitted = model.card.pipeline
    # The candidates are left out, since a plug-in that lost the backtest need not be installed.
    return parse_pipeline({**fitted.model_dump(exclude={"models"}), **keys}, "The arguments") if keys else fitted


def _require_table(pipeline: Pipeline, table: str) -> None:
    if known_table(table) == "backtest":
        raise UsageError("The table 'backtest' comes from a fit, not a prediction. Call `Model.backtest_rows()`.")
    # Any model can explain itself, so asking for that table is enough.
    if table != "explanations" and table not in tables_of(pipeline):
        raise UsageError(f"This model has no table '{table}'. It needs {SWITCHED_ON_BY[table]}.")


def read_history(
    job: Job, history: Frame, events: Events | None = None, overrides: FrameOrPath | None = None
) -> tuple[Job, Panel]:
    """`history` has rows as in the source, with future rows for `future` columns.

    The job gains the `overrides`, or else those that its model was fitted with.
    """
    model, side_sources = job.model, {"events": events, "overrides": overrides}
    schema = model.card.data_schema or format_1_schema(model.members)
    read = read_frames(history, side_sources, model.card.pipeline, schema, stored_events=model.blend.events)
    return replace(job, overrides=read.side_tables.get("overrides", model.overrides)), read.panel


def finish_panel(job: Job, panel: Panel) -> tuple[Finished, Arrays | None]:
    """The first three stages on one shard that holds every series, and its reconciliation if it has a hierarchy."""
    shard = stages.shard_input(job, panel)
    drafted = stages.draft(job, shard)
    reconciliation = None
    if reconciles(job.pipeline):
        reconciliation = stages.reconcile(job, [stages.draft_sums(job, shard, drafted)], [shard])
    return stages.finish(job, shard, drafted, reconciliation), reconciliation


def predict_some(job: Job, panel: Panel, rows: np.ndarray) -> pd.DataFrame:
    """The forecast of the series at the positions `rows`, and of those that theirs depends on."""
    if not reconciles(job.pipeline):
        panel = panel.select(job.model.needed_for(panel, rows))
    return stages.part_of(FORECAST, job, finish_panel(job, panel)[0]).to_pandas()


def predict_frame(
    model: Forecaster,
    history: Frame,
    events: Events | None = None,
    table: str | None = None,
    keys: Mapping[str, Any] | None = None,
    overrides: FrameOrPath | None = None,
) -> pd.DataFrame:
    """The forecast that follows `history`, or one of its tables, with the published columns but `revision`."""
    job = Job(model, pipeline_with(model, keys or {}))
    if table is not None:
        _require_table(job.pipeline, table)
    job, panel = read_history(job, history, events, overrides)
    if table == "scenarios":
        # The pipeline's own scenarios have been checked on all series, of which the history may hold only some.
        asked = job.pipeline.scenarios if "scenarios" in (keys or {}) else {}
        check_scenarios_on_data(asked, panel.labels, panel.categorical)
    finished, reconciliation = finish_panel(job, panel)
    rows = stages.part_of(table or FORECAST, job, finished)
    if table == "totals" and reconciliation is not None:
        upper = stages.upper_rows(job, reconciliation, [stages.final_sums(job, finished)], panel)
        rows = pa.concat_tables([upper, rows])
    return rows.to_pandas()


def sample_paths(
    model: Forecaster,
    history: Frame,
    count: int,
    seed: int,
    events: Events | None = None,
    overrides: FrameOrPath | None = None,
) -> pd.DataFrame:
    """`count` possible futures that follow `history`."""
    job, panel = read_history(Job(model, model.card.pipeline), history, events, overrides)
    check_request(job, panel.series, count, seed)
    return path_frame(job, finish_panel(job, panel)[0], count, seed)
