"""A panel as the gate judges it: exact figures by series and by period, which add up over shards, and a sample."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from forecasting.forecaster.suspects import find_stretches
from forecasting.panel.durations import probation
from forecasting.panel.excused import BEYOND_EXCUSE, excused_periods
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import CLOSED, EXCLUDED, Panel
from forecasting.validation.series_sample import KEY_SEPARATOR, sample_of, series_keys

LATE_PERIODS = 3
"""A series without a value for up to this many periods is only late, and not silent."""
ENOUGH = 8
"""Values other than zero that a series needs before its scale means anything."""
RISE, FALL = 6, 20
"""A jump is a value this many times above the highest, or below the lowest, that its series has had."""
STILL_OUTSIDE = 1.5
"""A jump has not passed while all later values stay this many times outside the earlier range."""
CERTAIN_JUMP = BEYOND_EXCUSE
"""A jump of this factor is a fault beyond doubt."""
_WIDEST_DEVIATION = 9
"""As a logarithm. The limit keeps one absurd value from moving the mean over all series."""
_WIDEST_JUMP = 80
"""As a logarithm, so that the factor stays finite."""


class Summary(NamedTuple):
    series: pd.DataFrame
    """One row for each series, with these columns:

    - `series`: its ids as one text.
    - `observations`, and the `missing` periods between its first and its last.
    - `active`: it has a history and is not `retired`.
    - `reports`: its values other than zero.
    - `level`: the geometric mean of its sizes. `volume`: its recent mean size, with the zeros.
    - `last_report`: the time of its last value other than zero, in microseconds.
    - `silent`, `zeroed`: it has been absent, or zero, for twice as long as ever before.
    - `jump`, `jumped_at`: the factor and the position of its last jump.
    """
    periods: pd.DataFrame
    """One row for each period, with counts of series:

    - `observed` with any value, `reporting` a value other than zero, and `compared` with enough earlier ones.
    - `jumped`: with a jump that has neither passed nor an excuse, or that is beyond doubt.
    - `lasting`: with a jump that stays beyond doubt up to the end.
    - `deviation` is no count: it sums the logarithm of each reporting series' size over its level.
    - `distinct_rows` and `twinned_rows` count raw rows, as `count_twins` does.
    """
    stretches: pd.DataFrame
    """One row for each suspect stretch: its `series`, `column`, `start` and `factor`."""
    sample: Panel


SUMMARY_TABLES = ("series", "periods", "stretches")


class Jumps(NamedTuple):
    """Each (series, periods)."""

    compared: np.ndarray
    step: np.ndarray
    """The logarithm of how far a value lies above (+) or below (-) the range of those before it."""
    lasting: np.ndarray
    """The same for the nearest of that value and all later ones."""

    def standing(self, rise: float, fall: float, excused: ArrayLike) -> np.ndarray:
        """The jumps by `rise` or `fall` that hold to the end, unless that is `excused`; and rises beyond doubt."""
        jumped = (self.step > np.log(rise)) | (self.step < -np.log(fall))
        holds = np.abs(self.lasting) > np.log(STILL_OUTSIDE)
        return (jumped & holds & ~np.reshape(excused, (-1, 1))) | (self.step > np.log(CERTAIN_JUMP))


def named(series: pd.DataFrame) -> pd.DataFrame:
    """Rows of a summary, for a person to read."""
    return series.assign(series=series["series"].str.replace(KEY_SEPARATOR, " / "))


def find_jumps(sizes: np.ndarray, one_sign: ArrayLike = True) -> Jumps:
    """Jumps in `sizes`: logarithms, NaN for none. Only a series of `one_sign` can be said to fall."""
    present = ~np.isnan(sizes)
    compared = _after_enough(present)
    before = np.pad(sizes[:, :-1], ((0, 0), (1, 0)), constant_values=np.nan)
    high, low = np.fmax.accumulate(before, axis=1), np.fmin.accumulate(before, axis=1)
    low[~np.broadcast_to(one_sign, len(low))] = np.nan

    def beyond(least: np.ndarray, most: np.ndarray) -> np.ndarray:
        return (np.fmax(least - high, 0) + np.fmin(most - low, 0)) * compared

    backward = sizes[:, ::-1]
    later = (extreme.accumulate(backward, axis=1)[:, ::-1] for extreme in (np.fmin, np.fmax))
    return Jumps(compared, beyond(sizes, sizes), beyond(*later))


def _after_enough(present: np.ndarray) -> np.ndarray:
    return present & (np.cumsum(present, axis=1, dtype=np.int32) > ENOUGH)


def _quiet_runs(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By series, the periods since the last one present, and the longest stretch between two that are."""
    position = np.arange(1, present.shape[1] + 1, dtype=np.int32)
    last = np.maximum.accumulate(present * position, axis=1)
    between = (position[:-1] - last[:, :-1]) * (present[:, 1:] & (last[:, :-1] > 0))
    return position[-1] - last[:, -1], between.max(axis=1, initial=0)


def ends_excused(panel: Panel) -> np.ndarray:
    """(series,): whether a holiday or an event excuses the last period."""
    return excused_periods(panel, panel.length - 1, panel.length)[:, 0]


def _jump_figures(panel: Panel, sizes: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The summary's columns about jumps: those by series, and those by period."""
    # Most series never span a jump, and are spared the search.
    rows = np.flatnonzero(np.fmax.reduce(sizes, axis=1) - np.fmin.reduce(sizes, axis=1) > np.log(RISE))
    wide = panel.select(rows)
    jumps = find_jumps(sizes[rows], ~((wide.target > 0).any(axis=1) & (wide.target < 0).any(axis=1)))
    excused = ends_excused(wide)
    jumped = jumps.standing(RISE, FALL, excused)
    lasting = (jumps.lasting > np.log(CERTAIN_JUMP)) | ((jumps.lasting < -np.log(CERTAIN_JUMP)) & ~excused[:, None])
    last = panel.length - 1 - jumped[:, ::-1].argmax(axis=1)
    factor, position = np.ones(panel.series), np.full(panel.series, -1)
    factor[rows] = np.exp(jumps.step[np.arange(len(rows)), last].clip(-_WIDEST_JUMP, _WIDEST_JUMP))
    position[rows] = np.where(jumped.any(axis=1), last, -1)
    return {"jump": factor, "jumped_at": position}, {"jumped": jumped.sum(axis=0), "lasting": lasting.sum(axis=0)}


def _declared_gaps(panel: Panel, observed: np.ndarray) -> np.ndarray | int:
    """(series,): the closed and excluded periods between its first and last observation. They are not missing."""
    if not panel.spans.keys() & {CLOSED, EXCLUDED}:
        return 0
    alive = np.logical_or.accumulate(observed, axis=1) & np.logical_or.accumulate(observed[:, ::-1], axis=1)[:, ::-1]
    return np.asarray((alive & panel.during(CLOSED, EXCLUDED)[:, : panel.length]).sum(axis=1))


def summarise_panel(panel: Panel, twins: pd.DataFrame) -> Summary:
    """The summary of one shard, with the `twins` that cleaning counted."""
    target, keys, status = panel.target, series_keys(panel), panel.status()
    observed = ~np.isnan(target)
    reporting = observed & (target != 0)
    sizes = np.full(target.shape, np.nan, np.float32)
    np.log(np.abs(target), out=sizes, where=reporting, casting="same_kind")
    reports, observations = reporting.sum(axis=1), observed.sum(axis=1)
    level = sizes.sum(axis=1, where=reporting, dtype=np.float64) / np.maximum(reports, 1)
    jumps_by_series, jumps_by_period = _jump_figures(panel, sizes)

    masked = False if panel.masked is None else ~np.isnan(panel.masked)
    absent, longest_gap = _quiet_runs(observed | masked)
    quiet, longest_lull = _quiet_runs(reporting | masked)
    span = (panel.length - observed[:, ::-1].argmax(axis=1) - observed.argmax(axis=1)) * (observations > 0)
    series = {
        "series": keys,
        "observations": observations,
        "missing": span - observations - _declared_gaps(panel, observed),
        "active": ~np.isin(status, ("retired", "new")),
        "retired": status == "retired",
        "reports": reports,
        "level": np.where(reports >= ENOUGH, np.exp(level), np.nan),
        "volume": np.nan_to_num(mean_of(np.abs(target[:, -2 * probation(panel) :]), 1)),
        "last_report": np.where(quiet < panel.length, panel.times.as_unit("us").asi8[panel.length - 1 - quiet], np.nan),
        "silent": (absent > np.maximum(2 * longest_gap, LATE_PERIODS)) & (observations >= ENOUGH),
        # Two periods of zeros may be a holiday.
        "zeroed": (quiet - absent > np.maximum(2 * longest_lull, 2)) & (reports >= ENOUGH),
    }
    if len(closed := np.flatnonzero(series["zeroed"])):
        series["zeroed"][closed] = ~ends_excused(panel.select(closed))
    deviation = (sizes - level[:, None].astype(np.float32)).clip(-_WIDEST_DEVIATION, _WIDEST_DEVIATION)
    periods = {
        "observed": observed.sum(axis=0),
        "reporting": reporting.sum(axis=0),
        "compared": _after_enough(reporting).sum(axis=0),
        "deviation": deviation.sum(axis=0, where=reporting, dtype=np.float64),
    }
    stretches = [(keys[found.row], found.column, found.start(panel), found.factor) for found in find_stretches(panel)]
    kinds = {"series": "str", "column": "str", "start": "str", "factor": "float64"}
    return Summary(
        pd.DataFrame(series | jumps_by_series),
        pd.DataFrame(
            periods | jumps_by_period | {name: twins[name].to_numpy() for name in twins},
            index=panel.times[: panel.length],
        ),
        pd.DataFrame(stretches, columns=list(kinds)).astype(kinds).sort_values(["series", "column"]),
        sample_of([panel]),
    )


def merge_summaries(summaries: list[Summary]) -> Summary:
    """The summary of all shards."""
    first, *others = summaries
    if not others:
        return first
    return Summary(
        pd.concat([summary.series for summary in summaries], ignore_index=True),
        sum((summary.periods for summary in others), first.periods),
        pd.concat([summary.stretches for summary in summaries]).sort_values(["series", "column"]),
        sample_of([summary.sample for summary in summaries]),
    )
