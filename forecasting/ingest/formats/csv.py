"""Delimited text: CSV, TSV and their like."""

import re
import statistics
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.formats import broken_text
from forecasting.ingest.formats.dialect import Dialect, find_dialect
from forecasting.ingest.formats.header import HEAD_ROWS, Rows, column_names, filled_width, find_header
from forecasting.ingest.formats.table import Table
from forecasting.ingest.repairs import EXAMPLES, RepairLog
from forecasting.ingest.values.text import as_text
from forecasting.ingest.values.time_parts import part_named

_BLOCK = 8 << 20
_NO_SEPARATOR = "\x1f"
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,\d\d?")
_SOME = 50
"""The columns that are searched for one."""


def open_delimited(
    path: Path, name: str, source: Source, wanted: Collection[str], encoding: str, known_separator: str | None
) -> Table:
    lines = _first_lines(path, name, encoding)
    dialect = find_dialect(lines, wanted, source.separator, known_separator)
    aligned = dialect.separator == " " and not source.separator
    reader = dialect.reader((line.strip() for line in lines) if aligned else lines)
    rows, line_numbers = zip(*((row, reader.line_num) for row in reader), strict=True)
    if aligned:  # The sign that makes a comment of the header is no column.
        rows = tuple(row[1:] if row[:1] == ["#"] else row for row in rows)
    broken_text.refuse_run_on_head(name, rows)
    header, end = find_header(rows, wanted)
    header, body = header[: filled_width(header) or None], [row for row in rows[end:] if row]
    broken_text.refuse_run_on_row(name, max(map(filled_width, body), default=0), len(header))
    # Later polls make up for a cut one, and a stored one could not be delivered again.
    if not (source.accumulate or source.poll or encoding.startswith(("utf-16", "utf-32"))):
        broken_text.refuse_cut_row(path, name, encoding, dialect)
    header += [""] * _unnamed_columns(header, body, dialect)
    width = max(len(header), statistics.mode(map(len, body or [header])))
    text = _Body(path, name, encoding, dialect, aligned, line_numbers[end - 1] if end else 0, len(header), width)
    read = text.read if body or len(lines) == HEAD_ROWS else lambda *_: iter(())
    commas = dialect.separator == ";" or any(_DECIMAL_COMMA.fullmatch(cell) for row in body for cell in row[:_SOME])
    return Table(name, column_names(header), read, separator=dialect.separator, decimal_commas=commas)


def _first_lines(path: Path, name: str, encoding: str) -> list[str]:
    lines: list[str] = []
    size = 0
    with path.open(encoding=encoding, newline="") as file:
        while len(lines) < HEAD_ROWS and size < _BLOCK and (line := file.readline(broken_text.MAX_LINE + 1)):
            if len(line) > broken_text.MAX_LINE:
                raise broken_text.lost_line_ends(name, f"of over {broken_text.MAX_LINE >> 20} million characters")
            lines.append(line if lines else line.removeprefix("\ufeff"))
            size += len(line)
    if not any(line.strip() for line in lines):
        raise DataRefused(f"{name} is empty. Check the source.")
    return lines


def _unnamed_columns(header: Sequence[str], body: Rows, dialect: Dialect) -> int:
    """How many columns all rows have beyond the header. None if a comma within a number may have made them."""
    width = statistics.mode(map(filled_width, body or [header]))
    if width <= len(header):
        return 0
    wide = [[cell.strip() for cell in row] for row in body if filled_width(row) == width]
    if len(wide) < 0.9 * len(body):
        return 0
    has_points = any(re.fullmatch(r"-?\d+\.\d\d?", cell) for row in wide for cell in row)
    split_number = r"\D?\d{1,3},\d{3}(\.\d+)?" if has_points else r"\D?[\d.]+,\d+(\.\d+)?\D{0,2}"
    for position, name in enumerate(header if dialect.separator == "," else ()):
        if not part_named(name) and all(re.fullmatch(split_number, ",".join(row[position:][:2])) for row in wide):
            return 0
    return width - len(header)


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    path: Path
    name: str
    encoding: str
    dialect: Dialect
    aligned: bool
    """Any number of spaces divides two cells."""
    lines_above: int
    columns: int
    width: int
    """The cells in a usual row. Those beyond the `columns` must be empty."""

    def read(self, positions: Sequence[int], repairs: RepairLog) -> Iterator[list[pa.Array]]:
        uneven: deque[str] = deque()

        def keep(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row.text)
            return "skip"

        names = [str(position) for position in range(self.width)]
        # Arrow cannot divide aligned text. Given no separator, it hands over every line as uneven.
        separator = _NO_SEPARATOR if self.aligned else self.dialect.separator
        try:
            with pyarrow.csv.open_csv(
                pa.input_stream(str(self.path), compression=None),
                pyarrow.csv.ReadOptions(
                    skip_rows=self.lines_above, column_names=names, encoding=self.encoding, block_size=_BLOCK
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=self.dialect.quote,
                    newlines_in_values=True,
                    invalid_row_handler=keep,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[position] for position in (*positions, *range(self.columns, self.width))],
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ) as batches:
                for batch in batches:
                    yield self._unshifted(batch, len(positions), repairs)
                    yield self._fitted(uneven, positions, repairs)
        except pa.ArrowInvalid as error:
            if "straddl" in str(error):
                raise broken_text.lost_line_ends(self.name, f"or an open quote of over {_BLOCK >> 20} MiB") from None
            raise
        yield self._fitted(uneven, positions, repairs)

    def _unshifted(self, batch: pa.RecordBatch, wanted: int, repairs: RepairLog) -> list[pa.Array]:
        """A value beyond the header shows a row that has shifted, as by a decimal comma without quotes."""
        for column in range(wanted, batch.num_columns):
            shifted = pc.not_equal(as_text(batch[column]), "")
            rows = batch.filter(shifted)[:EXAMPLES].to_pylist()
            texts = (self.dialect.separator.join(map(str, row.values())) for row in rows)
            repairs.set_aside("malformed_row", shifted.true_count, ({"file": self.name, "row": row} for row in texts))
            batch = batch.filter(pc.invert(shifted))
        return batch.columns[:wanted]

    def _fitted(self, uneven: deque[str], positions: Sequence[int], repairs: RepairLog) -> list[pa.Array]:
        """Rows of another width fit after all if they only lack, or only add, empty cells at the end."""
        fitting = []
        while uneven:
            line = uneven.popleft()
            cells = [] if "\n" in line else self.dialect.cells(line)
            broken_text.refuse_run_on_row(self.name, filled_width(cells), self.columns)
            # In aligned text, nothing shows which cell a short row lacks.
            short = self.aligned and 0 < len(cells) < self.columns
            if "\n" in line or short or filled_width(cells) > self.columns:
                repairs.set_aside("malformed_row", line.count("\n") + 1, [{"file": self.name, "row": line[:200]}])
            else:
                fitting.append(cells + [""] * self.width)
        return [pa.array([cells[position] or None for cells in fitting], pa.string()) for position in positions]
