"""Delimited text: CSV, TSV and their like."""

import csv
import io
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from forecasting.data.ledger import Ledger
from forecasting.data.table import HEAD_ROWS, Table, column_names, find_header, matches
from forecasting.errors import DataRefused
from forecasting.sections import Source

_SEPARATORS = ",;\t|"
_BLOCK = 8 << 20


def find_encoding(path: Path, name: str, source: Source) -> str:
    """The declared encoding, else the Unicode or Western one that fits the start of the file."""
    if source.encoding:
        return source.encoding
    with path.open("rb") as file:
        head = file.read(_BLOCK)
    head = head if len(head) < _BLOCK else head.rstrip(bytes(range(128, 256)))
    found = charset_normalizer.from_bytes(
        head, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=1, preemptive_behaviour=False
    ).best()
    if found is None:
        raise DataRefused(f"{name} is not text in an encoding that can be told. Under 'source', set 'encoding'.")
    return found.encoding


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
    if len(header) > 1 and not header[-1].strip():
        header.pop()  # Values under it would hide a row that has shifted.
    width = len(rows[at])

    def read(positions: Sequence[int], ledger: Ledger) -> Iterator[list[pa.Array]]:
        odd: list[str] = []

        def keep(row: pyarrow.csv.InvalidRow) -> str:
            odd.append(row.text)
            return "skip"

        with path.open(encoding=encoding, newline="") as file:
            if next(islice(file, lines[at], None), None) is None:
                return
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
                include_columns=[names[position] for position in positions],
                null_values=[""],
                strings_can_be_null=True,
            ),
        ) as batches:
            for batch in batches:
                yield batch.columns
        # Rows of another width fit after all if they only lack, or only add, empty cells at the end.
        fitting = []
        for line in odd:
            cells = next(_reader(line, separator, quote), [])
            if any(map(str.strip, cells[len(header) :])) or "\n" in line:
                ledger.set_aside("malformed_row", line.count("\n") + 1, [{"file": name, "row": line[:200]}])
            else:
                fitting.append(cells + [""] * width)
        yield [pa.array([cells[position] for cells in fitting], pa.string()) for position in positions]

    return Table(name, column_names(header), read, semicolons=separator == ";")


def _reader(text: str, separator: str, quote: str) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, quotechar=quote, skipinitialspace=True)


def _dialect(head: str, source: Source, wanted: Collection[str]) -> tuple[str, str]:
    """The separator and the quote under which a row holds the pipeline's columns, else the sniffer's."""
    lines = head.splitlines()
    found = {
        (separator, quote): max(
            matches(row, wanted) for row in _reader(head[: len(lines[0]) + 20_000], separator, quote)
        )
        for separator in source.separator or _SEPARATORS
        for quote in "\"'"
    }
    best = max(found, key=found.__getitem__)
    if found[best] >= 2 or source.separator:
        return best

    import duckdb

    config = {"autoinstall_known_extensions": False, "threads": 1, "memory_limit": "512MB", "temp_directory": ""}
    with tempfile.NamedTemporaryFile() as sample, suppress(duckdb.Error):
        # Title rows would mislead it, and they are at the top.
        sample.write("\n".join(lines[min(len(lines) // 3, 10) :]).encode())
        sample.flush()
        with duckdb.connect(config=config) as connection:
            query = "SELECT Delimiter, Quote FROM sniff_csv(?, ignore_errors = true)"
            separator, quote = connection.execute(query, [sample.name]).fetchall()[0]
            return separator[0], "'" if quote == "'" else '"'
    return best
