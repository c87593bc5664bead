"""The schema of a pipeline's last accepted data, by which the next data is read."""

from datetime import datetime

from forecasting.panel.schema import ColumnType, Schema
from forecasting.records import Stored
from forecasting.services.store import read_if_valid, read_record, to_json
from forecasting.state.baseline import meaning
from forecasting.state.datasets import Dataset
from forecasting.state.published import read_latest
from forecasting.state.run import Run


class _Accepted(Stored):
    as_of: datetime
    meaning: str
    data_schema: Schema


class _Format1Serving(Stored):
    dataset: Dataset


class _Format1Roles(Stored):
    future: tuple[str, ...]
    past: tuple[str, ...]


class _Format1Run(Stored):
    pipeline: _Format1Roles


class _Format1Request(Stored):
    run: _Format1Run
    serving: _Format1Serving


def _of_format_1(run: Run) -> Schema:
    """Format 1 stored no schema, but its newest forecast recorded which covariates were text and which numbers."""
    latest = read_latest(run.store, run.pipeline.name)
    request = latest and read_if_valid(run.store, run.keys.request(latest.run), _Format1Request)
    if not request:
        return Schema()
    roles, text = request.run.pipeline, request.serving.dataset.grid.categorical
    numbers = dict.fromkeys((*roles.future, *roles.past), ColumnType(kind="number"))
    return Schema(columns=numbers | dict.fromkeys(text, ColumnType(kind="text")))


def _read(run: Run) -> _Accepted | None:
    """With `accept`, a corrupt record is given up, and the schema is inferred afresh."""
    return (read_if_valid if run.accept else read_record)(run.store, run.keys.schema, _Accepted)


def _undeclared(schema: Schema, run: Run) -> Schema:
    """Without the parts that the pipeline file now states itself."""
    sources = (run.pipeline.source, *run.pipeline.join)
    formats = [
        schema.source(position).model_copy(update={"date_orders": {}} if source.date_format else {})
        for position, source in enumerate(sources)
    ]
    columns = schema.columns
    if any(source.decimal for source in sources):
        columns = {name: column.model_copy(update={"decimal": None}) for name, column in columns.items()}
    return schema.model_copy(update={"sources": tuple(formats), "columns": columns})


def read_schema(run: Run) -> Schema:
    """What is known of the feed. Once the pipeline file gives the series another meaning, that is only their types."""
    accepted = _read(run)
    if accepted is None:
        return _of_format_1(run)
    schema = _undeclared(accepted.data_schema, run)
    return schema if accepted.meaning == meaning(run.pipeline) else schema.model_copy(update={"calendar": None})


def write_schema(run: Run, schema: Schema) -> None:
    """Replace the schema, unless a run with a later `as_of` has written it."""
    ours = _Accepted(as_of=run.as_of, meaning=meaning(run.pipeline), data_schema=schema)
    while True:
        tag, stored = run.store.tag(run.keys.schema), _read(run)
        if stored and (stored == ours or stored.as_of > ours.as_of):
            return
        if run.store.swap(run.keys.schema, to_json(ours), tag):
            return
