"""Columns that are written in a file's path, as in `store=a/year=2026/part-0.parquet`."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from forecasting.ingest.formats.table import Table, folded
from forecasting.ingest.repairs import RepairLog

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_DELIVERY_STAMP = r"(19|20)\d\d-?[01]\d-?[0-3]\d.*"


def path_columns(name: str) -> dict[str, str]:
    """The value of each column in the folders of a file's name. A web address has none."""
    folders = [] if "://" in name or "?" in name else name.split("/")[:-1]
    pairs = (folder.partition("=") for folder in folders)
    return {unquote(key): "" if value == _NO_VALUE else unquote(value) for key, sign, value in pairs if key and sign}


def partition_folder(name: str) -> str:
    """Those folders of a file's name that give columns, as the start of another name: `store=a/year=2026/`."""
    return "".join(f"{quote(key, safe='')}={quote(value, safe='')}/" for key, value in path_columns(name).items())


def partition_of(name: str, wanted: Collection[str] | None = None) -> tuple[tuple[str, str], ...]:
    """What a file's path says about its rows. Files of different partitions never repeat each other.

    A date in a column that is not `wanted` only says when the file was delivered.
    """
    return tuple(
        (column, value)
        for column, value in path_columns(name).items()
        if wanted is None or folded(column) in map(folded, wanted) or not re.fullmatch(_DELIVERY_STAMP, value)
    )


def with_path_columns(table: Table) -> Table:
    """The table, and after its own columns those that only its path has."""
    own = set(map(folded, table.columns))
    added = {column: value for column, value in path_columns(table.name).items() if folded(column) not in own}
    if not (added and own):
        return table
    values = dict(enumerate(added.values(), len(table.columns)))

    def read(positions: Sequence[int], repairs: RepairLog) -> Iterator[list[pa.Array]]:
        in_file = [position for position in positions if position not in values] or [0]
        for batch in table.read(in_file, repairs):
            columns, codes = dict(zip(in_file, batch, strict=True)), np.zeros(len(batch[0]), np.int32)
            columns |= {position: pa.DictionaryArray.from_arrays(codes, [text]) for position, text in values.items()}
            yield [columns[position] for position in positions]

    return replace(table, columns=[*table.columns, *added], read=read, from_path=tuple(added))
