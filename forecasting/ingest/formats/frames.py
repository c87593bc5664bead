"""A caller's table in memory: that of pandas, or of any library that speaks Arrow, as Polars does."""

from typing import Any, Protocol, TypeAlias, runtime_checkable

import pandas as pd
import pyarrow as pa

from forecasting.errors import UsageError
from forecasting.ingest.formats.table import Table, in_memory
from forecasting.ingest.values.text import from_cells


@runtime_checkable
class ArrowStream(Protocol):
    """Arrow's interface for tables, which needs no import of the library that has made them."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@runtime_checkable
class LazyFrame(Protocol):
    """A query of Polars that has not run yet."""

    def collect_schema(self) -> Any: ...

    def collect(self) -> Any: ...


Frame: TypeAlias = pd.DataFrame | ArrowStream | LazyFrame
FRAME_KINDS = "a DataFrame of pandas or Polars, or an Arrow table"


def _as_series(column: pa.ChunkedArray) -> pd.Series:
    """Read through pandas, a NaN is missing as it is there. Whole numbers keep all their digits beside a null."""
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        column = column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    whole = pa.types.is_integer(column.type)
    return column.to_pandas(date_as_object=False, types_mapper=pd.ArrowDtype if whole else None)


def open_frame(frame: Frame, name: str) -> Table:
    """Only the columns that are read are converted. The named levels of a pandas index count as columns."""
    if isinstance(frame, pd.DataFrame):
        named = [level for level in frame.index.names if level is not None and level not in frame.columns]
        rows = frame.reset_index(named) if named else frame
        return in_memory(name, list(map(str, rows.columns)), lambda position: from_cells(rows.iloc[:, position]))
    if not isinstance(frame, ArrowStream | LazyFrame):
        raise UsageError(f"Cannot read {name}, which is of the type {type(frame).__name__}. Give {FRAME_KINDS}.")
    stream = frame if isinstance(frame, ArrowStream) else frame.collect()
    try:
        table = pa.RecordBatchReader.from_stream(stream).read_all()
    except pa.ArrowInvalid as error:
        raise UsageError(
            f"Cannot read {name}: {error}. Give {FRAME_KINDS}, and drop or cast any column of a type that Arrow lacks."
        ) from None
    return in_memory(name, table.column_names, lambda position: from_cells(_as_series(table.column(position))))
