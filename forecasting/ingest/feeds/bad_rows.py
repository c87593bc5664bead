"""Which rows of a batch are data, which are bad, and which the mask doubts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.config.sections import Mask
from forecasting.ingest.feeds.layout import Batch
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.dates import months_named
from forecasting.ingest.values.numbers import Numbers
from forecasting.ingest.values.text import as_text, to_codes
from forecasting.pipeline import Pipeline

_TOTALS = r"(?i)^(grand |sub)?(totals?|sum|summe|gesamt|average|mean|annual|m13|q05)\b"
"""M13 and Q05 are how some statistical offices name the whole year."""
_THIRTEENTH_MONTH = r"^(19|20)\d\d[-M]?13$"
_LIKE_A_DATE = r"^\d+\W?\d*(\W\d+.*)?$"
_FOOTNOTES = 10


def matching(column: pa.Array, pattern: str) -> np.ndarray:
    codes, values = to_codes(column)
    return pc.match_substring_regex(as_text(values), pattern).to_numpy(zero_copy_only=False)[codes]


def among(column: pa.Array, texts: tuple[str, ...] = ("",)) -> np.ndarray:
    """The cells that hold one of `texts`, in any letter case. By default, the empty ones."""
    codes, values = to_codes(column)
    wanted = pa.array([text.strip().lower() for text in texts])
    return pc.is_in(pc.utf8_lower(as_text(values)), wanted).to_numpy(zero_copy_only=False)[codes]


def set_aside(repairs: RepairLog, reason: str, rows: np.ndarray, file: str, batch: Batch) -> None:
    def described(row: np.intp) -> dict[str, str]:
        cells = (
            f"{name}={'' if (cell := column[row]).as_py() is None else cell}"[:80] for name, column in batch.items()
        )
        return {"file": file, "row": ", ".join(cells)}

    if rows.any():
        repairs.set_aside(reason, np.count_nonzero(rows), map(described, np.flatnonzero(rows)))


def _names_long_period(time: pa.Array, rejected: np.ndarray) -> np.ndarray:
    """A sound year, quarter or month is rejected only where it sums up shorter periods in the same column."""
    codes, values = to_codes(time.filter(rejected))
    found = np.zeros(len(time), bool)
    found[rejected] = np.array([months_named(text) > 0 for text in as_text(values).to_pylist()], bool)[codes]
    return found


def notes_among(rejected: np.ndarray, valued: np.ndarray | None, batch: Batch, pipeline: Pipeline) -> np.ndarray:
    """The `rejected` rows that never were data: blank lines, footnotes, units, totals and repeated headers.

    Where no target shows which rows are `valued`, only a few can be footnotes.
    """
    time = batch[pipeline.time[0]]
    labels = [batch[name] for name in (*pipeline.id, *pipeline.time) if name in batch]
    certain = among(time, pipeline.time[:1]) | np.logical_or.reduce([matching(column, _TOTALS) for column in labels])
    certain |= np.logical_and.reduce([among(column) for column in batch.values()])
    if len(pipeline.time) == 1 and not pipeline.source.date_format:
        has_id = np.logical_or.reduce([~among(batch[name]) for name in pipeline.id if name in batch] or [rejected])
        certain |= _names_long_period(time, rejected & has_id) | matching(time, _THIRTEENTH_MONTH)
    wordy = rejected & ~certain & ~matching(time, _LIKE_A_DATE)
    return (rejected & certain) | (wordy & (wordy.sum() <= _FOOTNOTES if valued is None else ~valued))


def masked_rows(mask: Mask, numbers: Numbers, column: pa.Array, decimal_commas: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows that meet the mask's condition, and those whose cell cannot be judged."""
    if mask.equals is not None:
        wanted = Numbers(mask.column).read(pa.array([mask.equals]))[0][0]
        equal = among(column, (mask.equals,)) if np.isnan(wanted) else numbers.read(column, decimal_commas)[0] == wanted
        return equal, np.zeros(len(column), bool)
    values, unreadable, _ = numbers.read(column, decimal_commas)
    if mask.above is not None:
        return values > mask.above, unreadable
    return np.abs(values) > 0 if mask.below is None else values < mask.below, unreadable
