"""A panel as the gate judges it: exact figures by series and by period, which add up over shards."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from forecasting.panel.panel import Panel, series_names

ENOUGH = 8
"""Values other than zero that a series needs before its scale means anything."""
RISE, FALL = 6, 20
"""A jump is a value this many times above the highest, or below the lowest, that its series has had."""
CERTAIN_JUMP = 50
"""A lasting jump keeps this far from all earlier values up to the end."""
KEY_SEPARATOR = "\x1f"


class Summary(NamedTuple):
    series: pd.DataFrame
    """By series: `series`, its ids as one text; `observations`; `missing` periods between its first and last;
    `active` unless retired or without history; `level`, the geometric mean of its sizes; `silent` and `zeroed`, if
    absent or zero for twice as long as ever before; its last `jump`, as a factor, and the position `jumped_at`."""
    periods: pd.DataFrame
    """By period, counts of series: `reporting` a value other than zero; `compared` with their past; `jumped`;
    `lasting`. `deviation` sums the logarithm of each reporting series' size over its level."""


class Jumps(NamedTuple):
    """Each (series, periods)."""

    compared: np.ndarray
    step: np.ndarray
    """The logarithm of how far a value lies above (+) or below (-) the range of those before it."""
    lasting: np.ndarray
    """The same for the nearest of that value and all later ones."""


def find_jumps(sizes: np.ndarray, one_sign: ArrayLike = True) -> Jumps:
    """Jumps in `sizes`: logarithms, NaN for none. Only a series of `one_sign` can be said to fall."""
    present = ~np.isnan(sizes)
    compared = present & (np.cumsum(present, axis=1, dtype=np.int32) > ENOUGH)
    before = np.pad(sizes[:, :-1], ((0, 0), (1, 0)), constant_values=np.nan)
    high, low = np.fmax.accumulate(before, axis=1), np.fmin.accumulate(before, axis=1)
    low[~np.broadcast_to(one_sign, len(low))] = np.nan

    def beyond(least: np.ndarray, most: np.ndarray) -> np.ndarray:
        return (np.fmax(least - high, 0) + np.fmin(most - low, 0)) * compared

    backward = sizes[:, ::-1]
    later = (extreme.accumulate(backward, axis=1)[:, ::-1] for extreme in (np.fmin, np.fmax))
    return Jumps(compared, beyond(sizes, sizes), beyond(*later))


def _quiet_runs(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By series, the periods since the last one present, and the longest stretch between two that are."""
    position = np.arange(1, present.shape[1] + 1, dtype=np.int32)
    last = np.maximum.accumulate(present * position, axis=1)
    between = (position[:-1] - last[:, :-1]) * (present[:, 1:] & (last[:, :-1] > 0))
    return position[-1] - last[:, -1], between.max(axis=1, initial=0)


def summarise_panel(panel: Panel) -> Summary:
    """The summary of one shard."""
    target = panel.target
    observed = ~np.isnan(target)
    positive, negative = target > 0, target < 0
    reporting = positive | negative
    sizes = np.full(target.shape, np.nan, np.float32)
    np.log(np.abs(target), out=sizes, where=reporting, casting="same_kind")
    reports, observations = reporting.sum(axis=1), observed.sum(axis=1)
    level = sizes.sum(axis=1, where=reporting, dtype=np.float64) / np.maximum(reports, 1)

    jumps = find_jumps(sizes, ~(positive.any(axis=1) & negative.any(axis=1)))
    jumped = (jumps.step > np.log(RISE)) | (jumps.step < -np.log(FALL))
    last_jump = panel.length - 1 - jumped[:, ::-1].argmax(axis=1)

    masked = False if panel.masked is None else ~np.isnan(panel.masked)
    absent, longest_gap = _quiet_runs(observed | masked)
    quiet, longest_lull = _quiet_runs(reporting | masked)
    span = (panel.length - observed[:, ::-1].argmax(axis=1) - observed.argmax(axis=1)) * (observations > 0)

    series = {
        "series": series_names(panel.ids, KEY_SEPARATOR),
        "observations": observations,
        "missing": span - observations,
        "active": ~np.isin(panel.status(), ("retired", "new")),
        "level": np.where(reports >= ENOUGH, np.exp(level), np.nan),
        "silent": (absent > 2 * longest_gap) & (observations >= ENOUGH),
        # Two periods of zeros may be a holiday.
        "zeroed": (quiet - absent > np.maximum(2 * longest_lull, 2)) & (reports >= ENOUGH),
        "jump": np.exp(jumps.step[np.arange(panel.series), last_jump].clip(-80, 80), dtype=np.float64),
        "jumped_at": np.where(jumped.any(axis=1), last_jump, -1),
    }
    # The limit keeps one absurd value from moving the mean over all series.
    deviation = (sizes - level[:, None].astype(np.float32)).clip(-9, 9)
    periods = {
        "reporting": reporting.sum(axis=0),
        "compared": jumps.compared.sum(axis=0),
        "jumped": jumped.sum(axis=0),
        "lasting": (np.abs(jumps.lasting) > np.log(CERTAIN_JUMP)).sum(axis=0),
        "deviation": deviation.sum(axis=0, where=reporting, dtype=np.float64),
    }
    return Summary(pd.DataFrame(series), pd.DataFrame(periods, index=panel.times[: panel.length]))


def merge_summaries(summaries: list[Summary]) -> Summary:
    """The summary of all shards."""
    first, *others = (summary.periods for summary in summaries)
    return Summary(pd.concat([summary.series for summary in summaries], ignore_index=True), sum(others, first))
