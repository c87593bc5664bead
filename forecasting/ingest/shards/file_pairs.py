"""Which files of a source are compared with each other. A file is a ROW array in the order of time.

Each is compared with the few that it shares most with, so the work grows with the rows and not with the pairs of files.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from forecasting.ingest.shards.likeness import Repeat, between, contents, find_repeat, fingerprints, row_keys
from forecasting.ingest.shards.restatement import is_restatement

Files = dict[int, np.ndarray]
Pair = tuple[int, int]
"""The numbers of an earlier and of a later file."""

_PARTNERS = 3
"""How many earlier files, and how many later ones, each file is compared with."""
_FEW_ROWS = 5
"""Fewer equal rows than this may be luck."""
_ROWS_AT_ONCE = 2_000_000


def compare_files(files: Files, summed: bool) -> tuple[dict[Pair, Repeat], list[Pair]]:
    """The pairs in which one file repeats the other, and if values are `summed`, those in which one restates it."""
    if not files:
        return {}, []
    shared = _shared_marks(files, _row_marks)
    found = {pair: find_repeat(files[pair[0]], files[pair[1]]) for pair in _closest(shared)}
    repeats = {pair: repeat for pair, repeat in found.items() if repeat}
    certain = {pair for pair, repeat in repeats.items() if repeat.beyond_chance}
    repeats_of_many = _repeats_of_many(files, [pair for pair in shared.index if pair not in certain])

    others = [pair for pair in _closest(_shared_marks(files, _cell_marks)) if pair not in repeats]
    others = [pair for pair in others if pair not in repeats_of_many]
    # Where files that differ stand side by side, as the daily files of two tills do, some agree by luck.
    lucky = {pair for pair, repeat in repeats.items() if pair not in certain and repeat.rows < _FEW_ROWS}
    if len(lucky) < sum(_meet_in_time(files[earlier], files[later]) for earlier, later in others):
        repeats = {pair: repeat for pair, repeat in repeats.items() if pair not in lucky}
    restated = [pair for pair in others if summed and is_restatement(files[pair[0]], files[pair[1]])]
    return repeats | repeats_of_many, restated


def _meet_in_time(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(one["time"][0] <= other["time"][-1] and other["time"][0] <= one["time"][-1])


def _shared_marks(files: Files, marks_of: Callable[[np.ndarray], np.ndarray]) -> pd.Series:
    """By pair, how many marks it shares. A mark counts toward the nearest earlier file that has it too."""
    spans = {file: (rows["time"][0], rows["time"][-1]) for file, rows in files.items()}
    step = 1000  # Every so-many-th time is enough to cut the rows into stretches of about equal size.
    times = np.sort(np.concatenate([rows["time"][::step] for rows in files.values()]))
    edges = [*np.unique(times[:: _ROWS_AT_ONCE // step]), max(end for _, end in spans.values()) + 1]
    votes = []
    for start, stop in pairwise(edges):
        present = [file for file, (first, last) in spans.items() if first < stop and start <= last]
        keys = [marks_of(between(files[file], "time", start, stop - 1)) for file in present]
        owners, marks = np.repeat(present, list(map(len, keys))), np.concatenate(keys)
        order = np.argsort(marks, kind="stable")
        shared = np.flatnonzero(np.diff(marks[order]) == 0)
        votes.append(
            pd.DataFrame({"earlier": owners[order[shared]], "later": owners[order[shared + 1]]}).value_counts()
        )
    return pd.concat(votes).groupby(["earlier", "later"]).sum()


def _closest(shared: pd.Series) -> list[Pair]:
    ranked = shared.sort_values(ascending=False, kind="stable")
    return sorted({pair for side in ("earlier", "later") for pair in ranked.groupby(side).head(_PARTNERS).index})


def _row_marks(rows: np.ndarray) -> np.ndarray:
    """Distinct fingerprints of the rows, and of all that a series has at one time: that tells alike events apart."""
    rows = rows[rows["value"] != 0]
    keys = row_keys(rows)
    return np.union1d(keys, fingerprints(contents(fingerprints(rows["series"], rows["time"]), keys)[1]))


def _cell_marks(rows: np.ndarray) -> np.ndarray:
    """Distinct fingerprints of the periods in which each series has values other than zero."""
    rows = rows[rows["value"] != 0]
    return np.unique(fingerprints(rows["series"], rows["period"]))


def _consecutive(files: Files) -> list[int]:
    """The longest row of files that follow each other in time, as daily deliveries do."""
    chain: list[int] = []
    for file in sorted(files, key=lambda file: (files[file]["time"][-1], -files[file]["time"][0], -len(files[file]))):
        if not chain or files[chain[-1]]["time"][-1] < files[file]["time"][0]:
            chain.append(file)
    return chain


def _repeats_of_many(files: Files, sharing: list[Pair]) -> dict[Pair, Repeat]:
    """The files that repeat a little of each of many others, as one shop's history does of the daily files.

    No one of the pairs in `sharing` shows that, so the consecutive files are compared as if they were one.
    """
    chain = _consecutive(files)
    in_chain, partners = set(chain), defaultdict(list)
    for pair in sharing:
        for file, piece in (pair, pair[::-1]):
            if piece in in_chain and file not in in_chain:
                partners[file].append(piece)
    series = {file: np.unique(files[file]["series"]) for file, pieces in partners.items() if len(pieces) > _PARTNERS}
    if not series:
        return {}
    wanted = np.unique(np.concatenate(list(series.values())))
    pooled = np.concatenate([files[piece][np.isin(files[piece]["series"], wanted)] for piece in chain])
    pooled = pooled[np.argsort(pooled["series"], kind="stable")]
    starts, ends = (np.array([files[piece]["time"][side] for piece in chain]) for side in (0, -1))

    repeats = {}
    for file, owners in series.items():
        rows = np.concatenate([between(pooled, "series", owner, owner) for owner in owners])
        repeat = find_repeat(rows[np.argsort(rows["time"], kind="stable")], files[file])
        if not repeat or not repeat.beyond_chance:
            continue
        for place in np.flatnonzero((starts <= files[file]["time"][-1]) & (files[file]["time"][0] <= ends)):
            is_corrected = repeat.corrected is not None and starts[place] <= repeat.corrected["time"] <= ends[place]
            earlier, later = sorted((file, chain[place]))
            repeats[earlier, later] = repeat if is_corrected else repeat._replace(corrected=None)
    return repeats
