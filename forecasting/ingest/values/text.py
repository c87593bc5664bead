"""Arrow columns as codes into their distinct values, so that text is read once however often it repeats."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_BETWEEN = "\x1f"
_REPEATS_SHOW_IN = 1000
"""If so many first cells of a column all differ, looking for repeats in the rest costs more than it saves."""
_PADDING = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"


def from_cells(cells: Sequence[object] | pd.Series) -> pa.Array:
    """Python values as a column of their one type, or as text where they have several."""
    try:
        column = pa.array(cells, from_pandas=True)
        if not (pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType)):
            return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return pa.array([None if pd.isna(cell) is True else cell_text(cell) for cell in cells], pa.string())


def cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.null())


def may_hold(text: pa.Array, letter: str) -> bool:
    """False only if no cell holds this ASCII letter. It looks at the bare bytes, which is far quicker than a search."""
    if text.type not in (pa.string(), pa.large_string()) or (letters := text.buffers()[2]) is None:
        return True
    return bool((np.frombuffer(letters, np.uint8) == ord(letter)).any())


def to_codes(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Codes, and the values that they stand for. A null is a value like any other."""
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column.cast(pa.string()) if pa.types.is_null(column.type) else column)
    codes, values = column.indices, column.dictionary
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return codes.to_numpy().astype(np.int32, copy=False), values


def as_text(column: pa.Array) -> pa.Array:
    """Values as text without surrounding space, and with accents in one form. Null is empty, and 150.0 is `150`."""
    if pa.types.is_floating(column.type):
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 1e18))
        digits = pc.if_else(whole, column, None).cast(pa.int64()).cast(pa.string())
        column = pc.if_else(pc.is_nan(column), "", pc.coalesce(digits, column.cast(pa.string())))
    text = pc.utf8_trim(column.cast(pa.string()), _PADDING).fill_null("")
    accented = pc.invert(pc.string_is_ascii(text))
    if not pc.any(accented).as_py():
        return text
    return pc.replace_with_mask(text, accented, pc.utf8_normalize(text.filter(accented), "NFC"))


def cast_or_none(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """None unless every value can be cast. Arrow is slow to fail on many, so a few go first."""
    try:
        column[:100].cast(kind, safe=False)
        return column.cast(kind, safe=False)
    except pa.ArrowInvalid:
        return None


def rewritten(text: pa.Array, concerned: str, rules: Sequence[tuple[str, str]]) -> pa.Array:
    """The values that match the pattern `concerned` go to plain lower case, and through each replacement in turn."""
    chosen = pc.match_substring_regex(text, concerned)
    part = pc.utf8_lower(pc.utf8_normalize(text.filter(chosen), "NFKC"))
    for pattern, replacement in rules if len(part) else ():
        part = pc.replace_substring_regex(part, pattern, replacement)
    return pc.replace_with_mask(text, chosen, part)


def to_joint_codes(columns: Sequence[pa.Array]) -> tuple[np.ndarray, list[pa.Array]]:
    """Codes for the combinations that rows hold, and each column's text in those combinations. These may repeat."""
    if len(columns) == 1 and is_text(columns[0]) and len(columns[0][:_REPEATS_SHOW_IN].unique()) == _REPEATS_SHOW_IN:
        return np.arange(len(columns[0]), dtype=np.int32), [as_text(columns[0])]
    codes, values = to_codes(columns[0])
    texts = [as_text(values)]
    for column in columns[1:]:
        more, values = to_codes(column)
        codes, pairs = pd.factorize(codes.astype(np.int64) * len(values) + more)
        texts = [*(text.take(pairs // len(values)) for text in texts), as_text(values).take(pairs % len(values))]
    return codes, texts


def joined_keys(texts: Sequence[pa.Array]) -> pa.Array:
    """The texts of several columns as one key for each row. Without any column, all rows have the one key ""."""
    if not texts:
        return pa.array([""], pa.string())
    parts = [pc.replace_substring(text, _BETWEEN, " ") if may_hold(text, _BETWEEN) else text for text in texts]
    return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, _BETWEEN)


class Vocabulary:
    """Numbers the combinations of text in some columns, in the order in which they first appear."""

    def __init__(self, names: Sequence[str], keys: pa.Array | None = None) -> None:
        self.names = names
        self.keys = pa.array([] if names else [""], pa.string()) if keys is None else keys

    def __len__(self) -> int:
        return len(self.keys)

    def number(self, columns: Sequence[pa.Array], rows: int, grow: bool = True) -> np.ndarray:
        """Each row's number. Unless the vocabulary may grow, that of an unknown combination is -1."""
        if not columns:
            return np.zeros(rows, np.int32)
        codes, texts = to_joint_codes(columns)
        return self.number_keys(joined_keys(texts), grow)[codes]

    def number_keys(self, keys: pa.Array, grow: bool = True) -> np.ndarray:
        """The same for `joined_keys`."""
        if keys.equals(self.keys):
            return np.arange(len(keys), dtype=np.int32)
        numbers = pc.index_in(keys, self.keys)
        if not (grow and numbers.null_count):
            return numbers.fill_null(-1).to_numpy()
        new = pc.dictionary_encode(keys.filter(numbers.is_null()))
        filled = np.array(numbers.fill_null(-1))
        filled[filled < 0] = len(self.keys) + new.indices.to_numpy()
        self.keys = pa.concat_arrays([self.keys, new.dictionary])
        return filled

    def frame(self) -> pd.DataFrame:
        """One row for each number."""
        parts = pc.split_pattern(self.keys, _BETWEEN)
        columns = {name: pc.list_element(parts, n).to_pandas() for n, name in enumerate(self.names)}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))
