"""The series of a feed, in the order of their ids, with what is constant for each."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.groupings import grouping_columns
from forecasting.errors import DataRefused
from forecasting.ingest.formats.table import folded
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.numbers import Numbers, read_whole_column
from forecasting.ingest.values.text import as_text, from_cells
from forecasting.panel.schema import ColumnType, Schema
from forecasting.pipeline import Pipeline

logger = logging.getLogger(__name__)

_MOST_UNLABELLED = 0.5
"""If a larger share of the series lacks a grouping's label, the fault is the feed's, as when a join has broken."""


@dataclass(frozen=True)
class SeriesList:
    keys: pd.DataFrame
    """The ids, static columns and join keys as text, one row for each series."""
    static: pd.DataFrame
    rows: np.ndarray
    positions: np.ndarray
    """The series of each number in the typed rows' vocabulary."""
    static_types: dict[str, ColumnType]


def series_label(ids: pd.DataFrame, position: int) -> str:
    """A series, as messages name it."""
    return ", ".join(f"{name}={text}" for name, text in ids.iloc[position].items()) or "the series"


def _static_numbers(
    name: str, text: pd.Series, pipeline: Pipeline, known: ColumnType | None, repairs: RepairLog
) -> tuple[np.ndarray | None, ColumnType | None]:
    """A static column's values, or None if it holds text; and its type. A word among numbers is a missing value."""
    if known and known.kind == "text":
        return None, known
    as_labels = None, ColumnType(kind="text") if text.notna().any() else None
    if known is None and not text.str.contains(r"(?i)\d|^(?:true|false)$").any():
        return as_labels
    numbers = Numbers(name, pipeline.source.decimal, pipeline.missing_values, may_be_text=True, known=known)
    values, unreadable = read_whole_column(numbers, from_cells(text).cast(pa.string()))
    words = text[unreadable]
    # `12A` beside 10 and 11 shows that all are codes. So does any word in a key of a join.
    is_key = name not in pipeline.static
    are_codes = len(words) and (is_key or words.str.contains(r"^\w*\d\w*$").any())
    if numbers.holds_text or (known is None and are_codes):
        return as_labels
    repairs.set_aside("unreadable_value", len(words), ({"row": f"{name}={word}"} for word in words))
    return values, numbers.column_type


def _check_grouping_labels(keys: pd.DataFrame, pipeline: Pipeline) -> None:
    """Series without a label make a node of their own, so that every level still adds up to the total."""
    for name in grouping_columns(pipeline.hierarchy):
        if (unlabelled := keys[name] == "").any():
            first = series_label(keys[list(pipeline.id)], int(unlabelled.argmax()))
            fault = (
                f"'hierarchy' groups by '{name}', but {unlabelled.sum():,} of {len(keys):,} series have no value "
                f"in it, such as {first}."
            )
            if unlabelled.mean() > _MOST_UNLABELLED:
                raise DataRefused(f"{fault} Give each one a value, if need be 'other'.")
            logger.warning("%s They are summed under an empty '%s'.", fault, name)


def _labels(feed_rows: FeedRows) -> pd.DataFrame:
    """For each number of the vocabulary, the labels that its rows have and those that further sources add."""
    found = feed_rows.vocabulary.frame()
    spelt = {folded(name): name for name in found}
    for lookup in feed_rows.feed.label_lookups:
        columns, matched = lookup.columns_for([from_cells(found[spelt[folded(key)]]) for key in lookup.keys])
        if not matched:
            raise lookup.refusal()
        found = found.assign(**{name: as_text(column).to_pandas() for name, column in columns.items()})
    return found[list(feed_rows.feed.labels)]


def list_series(pipeline: Pipeline, feed_rows: FeedRows, known: Schema, repairs: RepairLog) -> SeriesList:
    """A static value may be given in some of a series' rows only, but never differ between them."""
    found, ids = _labels(feed_rows), list(pipeline.id)
    owner = found.groupby(ids).ngroup().to_numpy() if ids else np.zeros(len(found), int)
    _, first = np.unique(owner, return_index=True)
    keys = found.iloc[first].reset_index(drop=True)
    static = pd.DataFrame({name: keys[name] for name in pipeline.static}, index=keys.index)
    types = {}
    for name in (name for name in feed_rows.feed.labels if name not in ids):
        text = found[name].mask(found[name].isin(("", *pipeline.missing_values)))
        numbers, kind = _static_numbers(name, text, pipeline, known.columns.get(name), repairs)
        if name in pipeline.static and (kind or name in known.columns):
            types[name] = kind or known.columns[name]
        values = (text if numbers is None else pd.Series(numbers)).groupby(owner)
        if (changing := values.nunique() > 1).any():
            series = int(changing.argmax())
            shown = " and ".join(map(repr, sorted(text[owner == series].dropna())[:2]))
            cure = "List it under 'future' or 'past'" if name in pipeline.static else "A join on it needs one"
            if name in pipeline.total_labels:
                cure = "For 'hierarchy', give all the rows of a series its present value"
            raise DataRefused(
                f"The static column '{name}' changes within {series_label(keys[ids], series)}: it is {shown}. "
                f"{cure}, or add it to 'id'."
            )
        keys[name] = text.groupby(owner).first().fillna("")
        if name in pipeline.static:
            static[name] = keys[name] if numbers is None else values.first()
    _check_grouping_labels(keys, pipeline)
    return SeriesList(keys, static, np.bincount(owner, feed_rows.rows), owner.astype(np.int32), types)
