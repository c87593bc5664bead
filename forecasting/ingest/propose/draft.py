"""The keys of a pipeline file, proposed from a look at the data."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.layout import date_columns, part_columns
from forecasting.ingest.formats.archives import unpacked
from forecasting.ingest.formats.opening import open_table
from forecasting.ingest.formats.partitions import partition_of
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.formats.table import Table
from forecasting.ingest.propose.long_table import propose_long
from forecasting.ingest.propose.proposal import Proposal
from forecasting.ingest.propose.roles import id_columns, time_columns
from forecasting.ingest.propose.sample import first_rows, times_of
from forecasting.ingest.propose.timing import propose_timing
from forecasting.ingest.values.time_parts import part_named
from forecasting.panel.calendar import NEVER

_PART_NEEDS = {"hour": "day", "day": "month", "month": "year", "quarter": "year"}
"""The part of a time that may be spread over columns, and the part that each row must then give."""


def propose(*files: RawFile) -> Proposal:
    """Roles, frequency and horizon. They are a first draft: only the user knows what the columns mean."""
    proposal, source = Proposal(), Source(uri=".")
    with tempfile.TemporaryDirectory() as scratch:
        plain = unpacked(files, Path(scratch))
        if not plain:
            raise DataRefused(f"{files[0].name} holds no data file. Check its address.")
        table = open_table(plain[0], source, ())
        source = source.model_copy(update=_source_options(table, proposal))
        counts = Counter(table.columns)
        proposal.remark([name for name in counts if counts[name] > 1], "Left out, as several columns are named {}.")
        names = [name for name in counts if counts[name] == 1]
        dates = [table.columns[position] for position in date_columns(table)]
        if len(dates) > max(len(table.columns) / 2, 2):
            _dates_in_columns(table, dates, names, proposal)
        else:
            text = first_rows((open_table(file, source, table.columns) for file in plain), names)
            if not _parts_in_columns(table, text, proposal):
                propose_long(text, table, _varying_folders(plain), proposal)
    keys = proposal.keys | {key: proposal.keys[key][0] for key in ("id", "time") if len(proposal.keys[key]) == 1}
    return Proposal({key: value for key, value in keys.items() if value}, proposal.remarks)


def _source_options(table: Table, proposal: Proposal) -> dict[str, str]:
    options = {"sheet": table.sheets[0]} if len(table.sheets) > 1 else {}
    proposal.keys["source"] = options
    proposal.remark(table.sheets[1:], "One sheet is read. There are dates on {} too: give each a pipeline file.")
    if table.encoding and not table.encoding.startswith("utf"):
        proposal.remark([table.encoding], "The text is read as {}. If names look wrong, set 'encoding' under 'source'.")
    return options


def _varying_folders(files: Sequence[RawFile]) -> list[str]:
    """The path columns that tell files apart, other than by time."""
    values = pd.DataFrame([dict(partition_of(file.name, ())) for file in files])
    return [name for name in values if values[name].nunique() > 1 and not part_named(name)]


def _dates_in_columns(table: Table, dates: list[str], names: list[str], proposal: Proposal) -> None:
    labels = sorted(set(names) - set(dates), key=names.index)
    text = first_rows([table], labels) if labels else pd.DataFrame()
    ids = id_columns(text, np.zeros(len(text)))
    ids += [name for name in table.from_path if name not in ids and name in dict(partition_of(table.name, ()))]
    times = times_of(pd.DataFrame({"header": dates}))
    timing = propose_timing(times[times != NEVER], np.zeros((times != NEVER).sum()))
    proposal.keys |= {"layout": "dates_in_columns", "id": ids, "time": ["date"], "target": "value"} | timing.keys
    if not timing.regular:
        proposal.remark(["aggregate"], "The dates follow no calendar. If a period holds several, set {}.")
    proposal.remark([name for name in labels if name not in ids], "Not used: {}. A fact of each series is 'static'.")


def _parts_in_columns(table: Table, text: pd.DataFrame, proposal: Proposal) -> bool:
    """Propose for a table with a column for each month, quarter, day or hour, if it is one."""
    for part, needed in _PART_NEEDS.items():
        if not (spread := part_columns(table, part)):
            continue
        rest = text.drop(columns=[table.columns[position] for position in spread])
        try:
            time = time_columns(rest, table.name)
        except DataRefused:
            continue
        given = part_named(time[-1]) or ("year" if rest[time[0]].str.len().median() == len("2026") else "day")
        if given != needed or table.has(part):
            continue
        periods = rest[time].drop_duplicates().merge(pd.DataFrame({part: list(spread.values())}), how="cross")
        times = times_of(periods)
        ids = id_columns(rest.drop(columns=time), rest.groupby(time).ngroup().to_numpy())
        timing = propose_timing(times[times != NEVER], np.zeros((times != NEVER).sum()))
        proposal.keys |= {"id": ids, "time": [*time, part], "target": "value"} | timing.keys
        proposal.remark([part], "There is a column for each {}. They are read one after the other, as 'value'.")
        proposal.remark([name for name in rest if name not in (*time, *ids)], "Not used: {}.")
        return True
    return False
