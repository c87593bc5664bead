"""JSON and JSON Lines, which are read whole."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from forecasting.config.sections import Source
from forecasting.errors import DataRefused, suggest
from forecasting.ingest.formats.table import Table
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.text import from_cells

_BATCH_ROWS = 100_000


def open_json(path: Path, name: str, source: Source, encoding: str) -> Table:
    """One document or several in a row. Nested keys are joined by dots; values beside the rows join each row."""
    text = path.read_text(encoding).removeprefix("\ufeff")

    def rows() -> Iterator[dict[str, Any]]:
        return (row for document in _documents(text) for row in _rows(document, name, source.records))

    head = list(islice(rows(), _BATCH_ROWS))
    columns = list({key: None for row in head for key in row})

    def read(positions: Sequence[int], repairs: RepairLog) -> Iterator[list[pa.Array]]:
        rest = rows() if len(head) == _BATCH_ROWS else iter(head)
        while batch := list(islice(rest, _BATCH_ROWS)):
            yield [from_cells([row.get(columns[position]) for row in batch]) for position in positions]

    return Table(name, columns, read)


def _documents(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while True:
        while text[position : position + 1].isspace():
            position += 1
        if position == len(text):
            return
        document, position = decoder.raw_decode(text, position)
        yield document


def _flat(mapping: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            flat.update(_flat(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _rows(document: Any, name: str, records: str | None) -> list[dict[str, Any]]:
    if isinstance(document, list):
        if not all(isinstance(row, dict) for row in document):
            raise DataRefused(f"{name} holds a list whose entries have no keys. Each row must be a JSON object.")
        return [_flat(row) for row in document]
    flat = _flat(document if isinstance(document, dict) else {})
    lists = {key: value for key, value in flat.items() if isinstance(value, list)}
    beside = {key: value for key, value in flat.items() if key not in lists}
    tables = [key for key, rows in lists.items() if rows and isinstance(rows[0], dict)]
    if records is None and len(tables) > 1:
        raise DataRefused(f"{name} holds several lists of rows. Set 'records' to one of: {', '.join(tables)}.")
    path = records or next(iter(tables), None)
    if path in lists:
        return [beside | row for row in _rows(lists[path], name, None)]
    parent = path or next(iter(lists), "").rpartition(".")[0]
    prefix = parent and f"{parent}."
    columns = {key.removeprefix(prefix): value for key, value in lists.items() if key.startswith(prefix)}
    if len(columns) > 1 and len({len(values) for values in columns.values()}) == 1:
        return [beside | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if records:
        raise DataRefused(f"{name} has no list of rows at '{records}'. {suggest(records, lists)}")
    return [flat]
