"""Spreadsheets, which are read whole."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from pathlib import Path

from forecasting.config.sections import Source
from forecasting.errors import DataRefused, suggest
from forecasting.ingest.formats.header import HEAD_ROWS, column_names, dated_rows, find_header
from forecasting.ingest.formats.table import Table, count_matches, in_memory
from forecasting.ingest.values.text import cell_text, from_cells
from forecasting.ingest.values.times import are_times


def open_workbook(path: Path, name: str, source: Source, wanted: Collection[str]) -> Table:
    """The declared sheet, else the one that names the most of the `wanted` columns, else the longest with dates."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        if source.sheet and source.sheet not in workbook.sheet_names:
            raise DataRefused(f"{name} has no sheet '{source.sheet}'. {suggest(source.sheet, workbook.sheet_names)}")
        titles = [source.sheet] if source.sheet else workbook.sheet_names
        sheets = {title: workbook.get_sheet_by_name(title, load_merged_cells=False).to_python() for title in titles}
    except CalamineError as error:
        raise ValueError(str(error)) from None
    heads = {title: [list(map(cell_text, row)) for row in rows[:HEAD_ROWS]] for title, rows in sheets.items() if rows}
    if not heads:
        raise DataRefused(f"{name} is empty. Check the source.")
    headers = {title: find_header(head, wanted) for title, head in heads.items()}
    found = {title: count_matches(header.names, wanted) for title, header in headers.items()}
    dated = [title for title in heads if dated_rows(heads[title]).any() or are_times(headers[title].names).sum() > 2]
    title = max(heads, key=lambda title: (found[title], title in dated, len(sheets[title])))
    rivals = [other for other in heads if found[other] == found[title] >= 2]
    if len(rivals) > 1:
        raise DataRefused(f"Several sheets of {name} hold the columns. Set 'sheet' to one of: {', '.join(rivals)}.")
    rows = sheets[title][headers[title].end :]
    names = column_names(headers[title].names)
    table = in_memory(name, names, lambda position: from_cells([_value(row[position]) for row in rows]))
    return replace(table, sheets=tuple(dict.fromkeys((title, *dated))))


def _value(cell: object) -> object:
    """Dates become text, since Arrow would take a column's type from its first cell and cut the times off the rest."""
    return str(cell) if isinstance(cell, date) else None if cell == "" else cell
