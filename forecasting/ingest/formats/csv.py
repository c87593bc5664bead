"""Delimited text: CSV, TSV and their like."""

import csv
import io
import re
import statistics
import tempfile
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.formats.table import HEAD_ROWS, Table, column_names, count_matches, find_header
from forecasting.ingest.repairs import EXAMPLES, RepairLog
from forecasting.ingest.values.text import as_text

_SEPARATORS = ",;\t|"
_BLOCK = 8 << 20
_HEADER_CHARACTERS = 30_000


def find_encoding(path: Path, name: str, source: Source) -> str:
    """The declared encoding, else the Unicode or Western one that fits the start of the file."""
    if source.encoding:
        return source.encoding
    with path.open("rb") as file:
        head = file.read(_BLOCK)
    head = head if len(head) < _BLOCK else head.rstrip(bytes(range(128, 256)))
    found = charset_normalizer.from_bytes(
        head, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=1, preemptive_behaviour=False
    )
    if not found:
        raise DataRefused(f"{name} is not text in an encoding that can be told. Under 'source', set 'encoding'.")
    return max(match.encoding for match in found)  # By name, Unicode comes last: whatever is valid in it, is it.


def open_delimited(path: Path, name: str, source: Source, wanted: Collection[str]) -> Table:
    encoding = find_encoding(path, name, source)
    with path.open(encoding=encoding, newline="") as file:
        head = "".join(islice(file, HEAD_ROWS)).removeprefix("\ufeff")
    if not head.strip():
        raise DataRefused(f"{name} is empty. Check the source.")
    separator, quote = _dialect(head, source, wanted)
    reader = _reader(head, separator, quote)
    rows, lines = zip(*((row, reader.line_num) for row in reader), strict=True)
    at = find_header(rows, wanted)
    header = list(rows[at])
    while len(header) > 1 and not header[-1].strip():
        header.pop()
    # A value beyond the header shows a row that has shifted, as by a decimal comma without quotes.
    width = max(len(header), statistics.mode(map(len, rows[at + 1 :] or [header])))
    spare = list(range(len(header), width))
    has_rows = len(rows) > at + 1 or len(rows) == HEAD_ROWS

    def read(positions: Sequence[int], repairs: RepairLog) -> Iterator[list[pa.Array]]:
        odd: deque[str] = deque()

        def keep(row: pyarrow.csv.InvalidRow) -> str:
            odd.append(row.text)
            return "skip"

        def fitted() -> list[pa.Array]:
            """Rows of another width fit after all if they only lack, or only add, empty cells at the end."""
            fitting = []
            while odd:
                line = odd.popleft()
                cells: list[str] | None = next(_reader(line, separator, quote), []) if "\n" not in line else None
                if cells is None or any(map(str.strip, cells[len(header) :])):
                    repairs.set_aside("malformed_row", line.count("\n") + 1, [{"file": name, "row": line[:200]}])
                else:
                    fitting.append(cells + [""] * width)
            return [pa.array([cells[position] or None for cells in fitting], pa.string()) for position in positions]

        names = [str(position) for position in range(width)]
        with pyarrow.csv.open_csv(
            pa.input_stream(str(path), compression=None),
            pyarrow.csv.ReadOptions(
                skip_rows=lines[at], column_names=names, encoding=encoding.replace("utf_8", "utf8"), block_size=_BLOCK
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quote, newlines_in_values=True, invalid_row_handler=keep
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[position] for position in (*positions, *spare)],
                null_values=[""],
                strings_can_be_null=True,
            ),
        ) as batches:
            for batch in batches:
                for column in range(len(positions), batch.num_columns):
                    shifted = pc.not_equal(as_text(batch[column]), "")
                    texts = (
                        separator.join(map(str, row.values())) for row in batch.filter(shifted)[:EXAMPLES].to_pylist()
                    )
                    repairs.set_aside(
                        "malformed_row", shifted.true_count, ({"file": name, "row": row} for row in texts)
                    )
                    batch = batch.filter(pc.invert(shifted))
                yield batch.columns[: len(positions)]
                yield fitted()
        yield fitted()

    return Table(name, column_names(header), read if has_rows else lambda *_: iter(()), encoding, separator)


def _reader(text: str, separator: str, quote: str) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, quotechar=quote, skipinitialspace=True)


def _dialect(head: str, source: Source, wanted: Collection[str]) -> tuple[str, str]:
    """The separator and the quote under which a row holds the pipeline's columns, else the sniffer's."""
    for enough in (2, 1):
        for quote, separator in product("\"'", source.separator or _SEPARATORS):
            rows = _reader(head[:_HEADER_CHARACTERS], separator, quote) if separator in head else ()
            if any(len(row) > 1 and count_matches(row, wanted) >= enough for row in rows):
                return separator, quote
    return (source.separator, '"') if source.separator else _sniffed(head.splitlines())


def _sniffed(lines: list[str]) -> tuple[str, str]:
    import duckdb

    # Title rows would mislead it, and so would decimal commas in every line.
    lines = lines[min(len(lines) // 3, 10) :]
    text = "\n".join(lines)
    if sum(";" in line or "\t" in line for line in lines) > 0.8 * len(lines):
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "threads": 1,
        "memory_limit": "512MB",
        "temp_directory": "",
    }
    with tempfile.NamedTemporaryFile(buffering=0) as sample, duckdb.connect(config=config) as connection:
        sample.write(text.encode())
        try:
            query = "SELECT Delimiter, Quote FROM sniff_csv(?, ignore_errors = true)"
            separator, quote = connection.execute(query, [sample.name]).fetchall()[0]
        except duckdb.Error:
            raise ValueError("it is not a table of delimited text") from None
    return separator[0], "'" if quote == "'" else '"'
