"""Spreadsheets, which are read whole."""

from collections.abc import Collection
from datetime import date
from pathlib import Path

from forecasting.config.sections import Source
from forecasting.errors import DataRefused, suggest
from forecasting.ingest.formats.table import HEAD_ROWS, Table, column_names, count_matches, find_header, in_memory
from forecasting.ingest.values.text import cell_text, from_cells


def open_workbook(path: Path, name: str, source: Source, wanted: Collection[str]) -> Table:
    """The declared sheet, else the one that names the most of the `wanted` columns, else the longest."""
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
    found = {title: max(count_matches(row, wanted) for row in head) for title, head in heads.items()}
    title = max(heads, key=lambda title: (found[title], len(sheets[title])))
    rivals = [other for other in heads if found[other] == found[title] >= 2]
    if len(rivals) > 1:
        raise DataRefused(f"Several sheets of {name} hold the columns. Set 'sheet' to one of: {', '.join(rivals)}.")
    at = find_header(heads[title], wanted)
    rows = sheets[title][at + 1 :]
    names = column_names(heads[title][at])
    return in_memory(name, names, lambda position: from_cells([_value(row[position]) for row in rows]))


def _value(cell: object) -> object:
    """Dates become text, since Arrow would take a column's type from its first cell and cut the times off the rest."""
    return str(cell) if isinstance(cell, date) else None if cell == "" else cell
