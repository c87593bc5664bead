"""What the files of a feed show together. It does not depend on how they are divided among packs."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.ingest.feeds.typed_rows import WHOLE_FILE, DoubleTime
from forecasting.ingest.parsed.inventory import Holding
from forecasting.ingest.parsed.packs import REPAIRS, renumber_files
from forecasting.ingest.repairs import EXAMPLES, RepairLog
from forecasting.ingest.values.column_evidence import ColumnEvidence


def summed_evidence(holdings: Sequence[Holding], names: Sequence[str]) -> defaultdict[str, ColumnEvidence]:
    """By reader. The facts are in the order of the last file that has each."""
    totals: dict[tuple[str, ...], tuple[int, int]] = {}
    for pack, numbers in holdings:
        (facts, codes), table = pack.facts, pack.contents.facts
        files, last_files = numbers[table["file"].to_numpy()], np.full(len(facts), -1, numbers.dtype)
        np.maximum.at(last_files, codes, files)
        counts = np.bincount(codes, table["count"].to_numpy() * (files >= 0), len(facts)).astype(np.int64)
        for fact, last, count in zip(facts, last_files.tolist(), counts.tolist(), strict=True):
            if count:
                last_before, count_before = totals.get(fact, (-1, 0))
                totals[fact] = max(last, last_before), count + count_before
    evidence: defaultdict[str, ColumnEvidence] = defaultdict(ColumnEvidence)
    for last, (reader, kind, text), count in sorted((last, fact, count) for fact, (last, count) in totals.items()):
        evidence[reader].note(kind, text, count, names[last])
    return evidence


def table_of_all(holdings: Sequence[Holding], name: str) -> pd.DataFrame:
    """One table of the packs' contents, for the feed's files by their numbers and in their order."""
    tables = [renumber_files(getattr(pack.contents, name), numbers) for pack, numbers in holdings]
    return pa.concat_tables(tables).sort_by("file").to_pandas()


def second_turns(holdings: Sequence[Holding]) -> tuple[dict[int, set[DoubleTime]], list[int]]:
    """By file, its `FileFindings.second_turn`; and the files that were read by another."""
    if not any(len(holding.pack.contents.double_times) for holding in holdings):
        return {}, []
    rows = table_of_all(holdings, "double_times")
    second = (rows.groupby(["key", "time"])["count"].cumsum() - rows["count"]) % 2 == 1
    mistaken = rows.loc[second != rows["second"], "file"].unique().tolist()
    turns = defaultdict(set)
    for file, key, time in rows.loc[second, ["file", "key", "time"]].itertuples(index=False):
        turns[file].add((key, time))
    return turns, mistaken


def summed_repairs(holdings: Sequence[Holding], names: Sequence[str], evidence: dict[str, ColumnEvidence]) -> RepairLog:
    repairs = RepairLog()
    for repair, count in evidence[WHOLE_FILE].counts(REPAIRS).items():
        repairs.count(repair, count)
    if any(len(holding.pack.contents.examples) for holding in holdings):
        for file, reason, row in table_of_all(holdings, "examples").groupby("reason").head(EXAMPLES).to_numpy():
            repairs.rows.append({"reason": reason, "file": names[file], "row": row})
    return repairs
