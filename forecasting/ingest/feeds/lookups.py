"""Columns that the first source takes from a further one, by the columns that the two share."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.checksums import checksum
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.layout import Batch, plain_batches
from forecasting.ingest.formats.raw_file import refusing_damage
from forecasting.ingest.formats.table import Table
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.text import Vocabulary, as_text


class Lookup:
    """The columns `names` of the row with the same `keys`."""

    def __init__(self, tables: Iterable[Table], keys: Sequence[str], names: Sequence[str]) -> None:
        self.keys, self.names, self._vocabulary = keys, names, Vocabulary(keys)
        numbers, parts = [np.empty(0, np.int32)], {name: [pa.array([], pa.string())] for name in names}
        for table in tables:
            self._file = table.name
            with refusing_damage(table.name):
                for batch in plain_batches(table, [*keys, *names], RepairLog()):
                    numbers.append(self._vocabulary.number([batch[key] for key in keys], len(batch[keys[0]])))
                    for name in names:
                        parts[name].append(as_text(batch[name]))
        number = np.concatenate(numbers)
        _, first = np.unique(number, return_index=True)
        self._columns = {}
        for name in names:
            column = pa.concat_arrays(parts[name])
            self._columns[name] = column.take(first)
            differs = pc.not_equal(self._columns[name].take(number), column).to_numpy(zero_copy_only=False)
            if differs.any():
                key = self._vocabulary.frame().iloc[number[differs][0]].to_dict()
                raise DataRefused(f"{self._file} gives several values of '{name}' for {key}. Keep one row for each.")

    def content(self) -> list[object]:
        """Changes whenever an answer of `columns_for` may."""
        columns = (self._vocabulary.keys, *self._columns.values())
        return [self.keys, self.names, *(checksum(repr(column.to_pylist()).encode()) for column in columns)]

    def columns_for(self, keys: Sequence[pa.Array]) -> tuple[Batch, bool]:
        """The columns for rows with these `keys`, and whether any of the rows has a match."""
        numbers = self._vocabulary.number(keys, len(keys[0]), grow=False)
        rows = pa.array(numbers, mask=numbers < 0)
        columns = {name: pa.DictionaryArray.from_arrays(rows, column) for name, column in self._columns.items()}
        return columns, bool((numbers >= 0).any())

    def refusal(self) -> DataRefused:
        """For when no row at all has a match."""
        return DataRefused(
            f"No row of {self._file} matches one of the first source in {', '.join(self.keys)}. "
            "Spell the values alike, and rename any column that should not be matched."
        )
