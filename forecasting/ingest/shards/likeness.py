"""Whether one file repeats the rows of another, or only has some that look alike."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np
import pandas as pd

ROW = np.dtype([("time", "i8"), ("offset", "i8"), ("value", "f8"), ("series", "i4"), ("period", "i4")])
"""A row that has a target. Its `offset` is the time since the start of its period."""

_EVIDENCE = np.log(1e5)
"""Files are alike beyond chance if independent ones would agree as well less than once in 100,000 pairs."""
_SHARED_CELLS, _SHARED_ROWS, _SHARED_AT_A_SEAM = 0.4, 0.75, 0.25
"""How far from chance toward full agreement a copy must be: in the periods of its series, or in its single rows, or
in the rows of the one time at which one file ends and the other starts."""
_SAME_PERIODS = 0.9
"""Files with this share of their common periods wholly equal are copies, even if their values are all much alike."""
_LEAST_MATCHED = 0.2
"""Files that share fewer of their rows are not looked at further."""


class Repeat(NamedTuple):
    """What two files have in common."""

    beyond_chance: bool
    """False where the values vary so little that independent files could agree as well."""
    corrected: np.void | None
    """If each file has rows that the other lacks, one such ROW."""
    rows: int
    """How many values other than zero the smaller has where both have rows."""


def fingerprints(*columns: np.ndarray) -> np.ndarray:
    """One 64-bit number for each row, the same for rows that are equal in all columns."""
    combined = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = (column + 0.0).view(np.uint64) if column.dtype.kind == "f" else column.astype(np.uint64)
        combined = pd.util.hash_array(combined ^ bits) + np.uint64(1)
    return combined


def numbered(keys: np.ndarray) -> np.ndarray:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    ordered, counts = keys[order], np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return counts


def contents(groups: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct groups, and for each a fingerprint of its members' fingerprints, in whatever order they come."""
    distinct, group = np.unique(groups, return_inverse=True)
    sums = np.zeros(len(distinct), np.uint64)
    np.add.at(sums, group, members)
    return distinct, sums


def row_keys(rows: np.ndarray) -> np.ndarray:
    return fingerprints(rows["series"], rows["time"], rows["value"])


def between(rows: np.ndarray, field: str, low: int, high: int) -> np.ndarray:
    """Of rows in the order of their times, those whose time or period is from `low` to `high`."""
    return rows[bisect_left(rows[field], low) : bisect_right(rows[field], high)]


def find_repeat(one: np.ndarray, other: np.ndarray) -> Repeat | None:
    """Compare two files, each a ROW array in the order of time, where both have rows. None if neither is a copy."""
    start, end = max(one["time"][0], other["time"][0]), min(one["time"][-1], other["time"][-1])
    ours, theirs = between(one, "time", start, end), between(other, "time", start, end)
    ours, theirs = ours[np.isin(ours["series"], theirs["series"])], theirs[np.isin(theirs["series"], ours["series"])]
    our_keys, their_keys = (fingerprints(keys, numbered(keys)) for keys in (row_keys(ours), row_keys(theirs)))
    only_ours, only_theirs = ours[~np.isin(our_keys, their_keys)], theirs[~np.isin(their_keys, our_keys)]
    if len(ours) - len(only_ours) <= _LEAST_MATCHED * min(len(ours), len(theirs)):
        return None

    # One file may end, and the other start, among the many events of one date.
    touch = start == end and one["time"][0] != one["time"][-1] and other["time"][0] != other["time"][-1]
    seam = bool(touch) and len(ours) > len(np.unique(ours["series"]))
    # Zeros are no evidence: files of slow sellers agree in most of them.
    ours, theirs = ours[ours["value"] != 0], theirs[theirs["value"] != 0]
    beyond_chance = _cells_agree(ours, theirs) or _rare_rows_agree(ours, theirs, seam)
    if not (beyond_chance or _periods_agree(one, other)):
        return None
    for edge in (start, end):
        # A file that is cut off at this time lacks rows there, which is no correction.
        if seam or not (edge in only_ours["time"] and edge in only_theirs["time"]):
            only_ours, only_theirs = (rows[rows["time"] != edge] for rows in (only_ours, only_theirs))
    corrected = only_ours[0] if len(only_ours) and len(only_theirs) else None
    return Repeat(beyond_chance, corrected, min(len(ours), len(theirs)))


def _is_beyond_chance(matched: int, compared: int, chance: float, least: float) -> bool:
    """Whether the matches lie the share `least` of the way from `chance` to all, and are too many to be luck."""
    share = matched / max(compared, 1)
    if not matched or chance >= 1 or share < chance + least * (1 - chance):
        return False
    # Chernoff's bound on the tail of a binomial distribution.
    divergence = share * np.log(share / chance) + (1 - share) * np.log(max(1 - share, 1e-300) / (1 - chance))
    return bool(compared * divergence > _EVIDENCE)


def _cells_agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether a series has the same rows in the same period of both files more often than in any two periods."""
    (our_cells, our_contents), (their_cells, their_contents) = (
        contents(fingerprints(rows["series"], rows["period"]), fingerprints(rows["offset"], rows["value"]))
        for rows in (ours, theirs)
    )
    matched = int(np.isin(fingerprints(our_cells, our_contents), fingerprints(their_cells, their_contents)).sum())
    if not matched:
        return False
    ordered = np.sort(their_contents)
    alike = (np.searchsorted(ordered, our_contents, "right") - np.searchsorted(ordered, our_contents)).sum()
    fewer, more = sorted((len(our_cells), len(their_cells)))
    chance = (alike - matched + 1) / (fewer * more - matched + 1)
    # Sparse files must first have rows in the same period at all.
    both = np.concatenate([ours, theirs])
    density = more / (len(np.unique(both["series"])) * len(np.unique(both["period"])))
    return _is_beyond_chance(matched, fewer, chance * density, _SHARED_CELLS)


def _rare_rows_agree(ours: np.ndarray, theirs: np.ndarray, seam: bool) -> bool:
    """Whether the files share the rows whose value and time within the period occur only once in each."""

    def rare(rows: np.ndarray) -> np.ndarray:
        _, first, counts = np.unique(fingerprints(rows["offset"], rows["value"]), return_index=True, return_counts=True)
        return row_keys(rows[first[counts == 1]])

    our_rare, their_rare = rare(ours), rare(theirs)
    rows, rare_rows = len(ours) + len(theirs), len(our_rare) + len(their_rare)
    # The more often rows recur within a file, the likelier is a rare one to turn up in an independent file too.
    chance = min((rows - rare_rows + 1) / (rows + 2), 0.5)
    matched, compared = int(np.isin(our_rare, their_rare).sum()), min(len(our_rare), len(their_rare))
    return _is_beyond_chance(matched, compared, chance, _SHARED_AT_A_SEAM if seam else _SHARED_ROWS)


def _periods_agree(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether nearly all the periods that both files span hold the very same rows, of all series."""
    first, last = max(one["period"][0], other["period"][0]), min(one["period"][-1], other["period"][-1])
    spanned = (between(rows, "period", first, last) for rows in (one, other))
    (our_periods, ours), (their_periods, theirs) = (
        contents(rows["period"], row_keys(rows)) for rows in (rows[rows["value"] != 0] for rows in spanned)
    )
    same = our_periods[np.isin(ours, theirs)]
    # Where only one file starts or ends, it may hold a part of the period.
    cut = [edge for edge, side in ((first, 0), (last, -1)) if one["time"][side] != other["time"][side]]
    different = np.setdiff1d(np.union1d(our_periods, their_periods), [*same, *cut])
    return len(same) > 0 and len(same) >= _SAME_PERIODS * (len(same) + len(different))
