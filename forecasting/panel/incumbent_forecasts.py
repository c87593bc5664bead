"""Another system's forecasts, once they are read: one for each series, period and origin."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

_ID, _NOTES = "id:", b"notes"


@dataclass(frozen=True)
class IncumbentForecasts:
    """Rows in the order of their origins. Times are the labels of periods, in microseconds since 1970."""

    ids: dict[str, pa.Array]
    time: np.ndarray
    origin: np.ndarray
    """The last period that a forecast had seen. NEVER where the source does not say."""
    forecast: np.ndarray
    notes: tuple[str, ...] = ()
    """Sentences on the rows that were left out."""

    @classmethod
    def none(cls) -> Self:
        return cls({}, np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))

    def as_table(self) -> pa.Table:
        columns = {_ID + name: column for name, column in self.ids.items()}
        columns |= {"time": self.time, "origin": self.origin, "forecast": self.forecast}
        return pa.table(columns, metadata={_NOTES: json.dumps(self.notes)})

    @classmethod
    def of_table(cls, table: pa.Table) -> Self:
        names = [name for name in table.column_names if name.startswith(_ID)]
        return cls(
            ids={name.removeprefix(_ID): table[name].combine_chunks() for name in names},
            time=table["time"].to_numpy(),
            origin=table["origin"].to_numpy(),
            forecast=table["forecast"].to_numpy(),
            notes=tuple(json.loads(table.schema.metadata[_NOTES])),
        )
