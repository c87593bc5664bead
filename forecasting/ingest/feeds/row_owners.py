"""Which series each row of a batch belongs to."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from forecasting.ingest.values.text import joined_keys, to_joint_codes

_REMEMBERED_BATCHES = 4
"""Enough for a file of two million series."""


class Owners(NamedTuple):
    series: pa.DictionaryArray
    """Each row's `joined_keys`."""
    texts: list[pa.Array]
    """Each key column's text, for the entries of that dictionary."""


class OwnerReader:
    """Daily files mostly list the same series in the same order. Their ids are then read once, and share memory."""

    def __init__(self) -> None:
        self._recent: deque[tuple[Sequence[pa.Array], Owners]] = deque(maxlen=_REMEMBERED_BATCHES)

    def read(self, columns: Sequence[pa.Array], rows: int) -> Owners:
        for earlier, owners in self._recent:
            if len(owners.series) == rows and all(
                one.equals(other) for one, other in zip(columns, earlier, strict=True)
            ):
                return owners
        codes, texts = to_joint_codes(columns) if columns else (np.zeros(rows, int), [])
        series = pa.DictionaryArray.from_arrays(codes.astype(np.int32, copy=False), joined_keys(texts), safe=False)
        self._recent.append((columns, owners := Owners(series, texts)))
        return owners
