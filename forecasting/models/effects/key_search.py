"""Finds the keys that have an effect: in all series together, and then in those that have dates of their own."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, comb
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from forecasting.models.effects.date_keys import DateKey
from forecasting.models.effects.day_grid import YEAR_DAYS, DayGrid
from forecasting.models.effects.key_candidates import KeyTable
from forecasting.models.effects.surroundings import IRREGULAR_INFLATION, around, irregular, sides, standardised
from forecasting.panel.missing import mean_of, median_of

_SEARCHED_YEARS, _SEARCHED_MONTHS = 12, 480
_SEARCHED_CELLS = 600_000
_FEWEST_COLUMNS, _FEWEST_DAYS = 24, 90
_MOST_ROUNDS, _MOST_SINGLE_ROWS, _MOST_SINGLE_ROUNDS = 80, 8, 12


class _Proof(NamedTuple):
    """What it takes for a key to count as found."""

    false_finds: float
    """The chance that noise gives any key of one sort."""
    tail: float
    """Noise is measured at this quantile, so that in spiky data a few spikes on one date are no surprise."""
    consistency: float
    """The t value over a key's occurrences that shows them to agree. One accident among them gives about 1."""


_FIRST_KEY = _Proof(0.003, 0.97, 3.0)
_FURTHER_KEY = _Proof(0.01, 0.9, 2.3)
"""Data in which one date matters is likely to have more."""
_KEY_OF_ONE_ROW = _Proof(0.003, 0.99, 3.0)
_FEW_RIVALS = 20
"""A key from so short a list, such as a named holiday, needs no more consistency than a further key."""
_FEW_OCCURRENCES = 8
"""With more, the data tells similar keys apart, and the preference for plain ones fades."""
_BOTH_SIDES = 0.4
"""An effect stands out from the weeks before it and from those after it, each by at least this share of the other.

At a step, such as the start of a season, it stands out from one side only.
"""
_LEAST_NOISE = 0.002
_NOISIER = 1.5
"""A weekday counts less once it is this much noisier than the others."""
_COINCIDENCES = 0.02
"""Of many series, some have spikes on one date by chance. A series' own key must be less likely than this."""

_LEVEL_DAYS = 35
"""The level that makes series comparable follows about this many days on either side."""
_LEAST_LEVEL = 0.1
"""As a share of the mean. Quieter weekdays and seasons say nothing about dates."""
_LONGEST_CYCLE, _CYCLE_CORRELATION = 60, 0.5


def _noise(misses: np.ndarray, tail: float) -> np.ndarray:
    """(rows,): the standard deviation of normal noise with the same `tail` quantile."""
    ordered, counts = np.sort(np.abs(misses), axis=1), (~np.isnan(misses)).sum(axis=1)
    sizes = ordered[np.arange(len(ordered)), (tail * (counts - 1).clip(min=0)).astype(int)]
    return np.fmax(sizes / NormalDist().inv_cdf((1 + tail) / 2), _LEAST_NOISE)


def _thresholds(table: KeyTable, rows: int, proof: _Proof) -> np.ndarray:
    """(keys,): the z value that a key must pass where `rows` series are searched."""
    rivals, which = np.unique(table.rivals * rows, return_inverse=True)
    return np.array([-NormalDist().inv_cdf(proof.false_finds / 2 / count) for count in rivals.tolist()])[which]


def _by_phase(values: np.ndarray, cycle: int) -> np.ndarray:
    """(rows, cycles, phases)."""
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % cycle)), constant_values=np.nan)
    return padded.reshape(len(values), -1, cycle)


def _has_own_cycle(deviations: np.ndarray, grid: DayGrid) -> np.ndarray:
    """(rows,): whether it repeats every so many periods. A peak every five days falls on the same dates for years."""
    length = deviations.shape[1]
    means = np.tile(mean_of(_by_phase(deviations, grid.cycle), 1), ceil(length / grid.cycle))[:, :length]
    changes = np.nan_to_num(np.diff(deviations - means)).astype(np.float32)
    lags = np.arange(2, min(_LONGEST_CYCLE, length // 8, int(YEAR_DAYS / 6 / grid.column_days)))
    covariances = np.fft.irfft(np.abs(np.fft.rfft(changes, 1 << (length + 4 * _LONGEST_CYCLE).bit_length())) ** 2)
    lasting = np.minimum.reduce([covariances[:, times * lags] for times in (1, 2, 3, 4)])
    return np.asarray((lasting > _CYCLE_CORRELATION * covariances[:, :1]).any(axis=1))


def _comparable(values: np.ndarray, grid: DayGrid) -> tuple[np.ndarray, np.ndarray]:
    """How far each value is from its series' level, and what its weekday usually is, both relative to that level."""
    values, multiplies, _ = standardised(values, grid)
    if grid.monthly:
        return values, np.ones_like(values)
    level = around(values, 1, np.exp(-grid.column_days / max(_LEVEL_DAYS, 4 * grid.column_days)))
    profile = np.tile(mean_of(_by_phase(values, grid.cycle), 1), ceil(values.shape[1] / grid.cycle))
    expected = level * np.where(multiplies[:, None], profile[:, : values.shape[1]], 1)
    size = np.where(multiplies[:, None], np.abs(level) + _LEAST_LEVEL, 1)
    deviations = (values - expected) / size
    if grid.cycle > 1 or grid.column_days < 7:
        deviations[_has_own_cycle(deviations, grid)] = np.nan
    return deviations, np.where(multiplies[:, None], expected / size, 1)


def _pooled(deviations: np.ndarray, expected: np.ndarray, grid: DayGrid) -> np.ndarray:
    """(1, columns): the rows as one series, in which a share of 0.1 is 10% more than usual. Noisy rows count less."""
    if grid.monthly:
        # Changes are pooled, so that a series that starts or ends makes no step.
        deviations = np.diff(deviations, prepend=np.nan)
    weights = 1 / np.fmax(np.sqrt(mean_of(deviations**2, 1)), _LEAST_NOISE)[:, None] * ~np.isnan(deviations)
    sums, totals = (np.nansum(weights * part, axis=0, keepdims=True) for part in (deviations, expected))
    pooled = sums / np.where(totals > _LEAST_LEVEL * weights.sum(axis=0), totals, np.nan)
    return np.nancumsum(pooled, axis=1) + 0 * pooled if grid.monthly else pooled


def _filtered(table: KeyTable, series: np.ndarray, grid: DayGrid) -> tuple[KeyTable, np.ndarray]:
    """For months: the table filtered as the series is, and in how many years each key differed from other years."""
    amounts = table.dense(series.shape[1]) + 0 * series
    years = _by_phase(amounts, grid.cycle)
    unusual = (np.abs(years - median_of(years, 1)[:, None]) > 0).any(axis=2).sum(axis=1)
    amounts = np.nan_to_num(irregular(amounts, grid)).round(9)
    keys, columns = np.nonzero(amounts)
    return replace(table, key=keys, column=columns, amount=amounts[keys, columns]), unusual


def _precision(misses: np.ndarray, grid: DayGrid) -> np.ndarray:
    """(columns,): a weekday that is noisier than the others counts less, and a missing value not at all."""
    spreads = median_of(np.abs(_by_phase(misses, 1 if grid.monthly else grid.cycle)), 1)[0] + _LEAST_NOISE
    return np.nan_to_num(
        np.resize(np.minimum(_NOISIER * median_of(spreads) / spreads, 1), misses.shape[1]) + 0 * misses[0]
    )


def _coincidence(misses: np.ndarray, columns: np.ndarray) -> float:
    """About the chance that so many of the `misses` at `columns` are among the highest, if the others are the rule."""
    own, others = np.sort(misses[columns][~np.isnan(misses[columns])])[::-1], np.delete(misses, columns)
    shares = ((others[:, None] >= own).sum(axis=0) + 0.5) / (~np.isnan(misses)).sum()
    return min(comb(len(own), count) * share**count for count, share in enumerate(shares.tolist(), 1))


def _peel(series: np.ndarray, table: KeyTable, grid: DayGrid, rows: int) -> Iterator[int]:
    """The clearest key of the pooled `series` (1, columns), again and again, each time without those before it.

    `rows` is the number of series that are searched in this way.
    """
    series, plain, proof = series.copy(), table, _FIRST_KEY if rows == 1 else _KEY_OF_ONE_ROW
    precision = _precision(irregular(series, grid) if grid.monthly else series - around(series, grid.cycle), grid)
    occurrences = table.sums(precision[table.column] > 0)
    if grid.monthly:
        table, occurrences = _filtered(table, series, grid)
    preference = table.preference ** np.minimum(_FEW_OCCURRENCES / np.maximum(occurrences, 1), 1)
    amounts = table.amount * precision[table.column]
    information = np.where(occurrences >= table.fewest, table.sums(amounts**2), 0) + 1e-12
    for _ in range(_MOST_ROUNDS if rows == 1 else _MOST_SINGLE_ROUNDS):
        references = [series - irregular(series, grid)] * 2 if grid.monthly else sides(series, grid.cycle)
        early, late = ((series - reference)[0] * precision for reference in references)
        misses = (early + late) / 2
        noise = _noise(misses[None], proof.tail)[0] * (IRREGULAR_INFLATION if grid.monthly else 1)
        early, late = (np.nan_to_num(part)[table.column] for part in (early, late))
        early_sums, late_sums = table.sums(amounts * early), table.sums(amounts * late)
        sizes = (early_sums + late_sums) / 2 / information
        evidence = np.abs(sizes) * np.sqrt(information) / noise
        scatter = table.sums((amounts * ((early + late) / 2 - amounts * sizes[table.key])) ** 2)
        errors = np.sqrt(scatter * occurrences / np.maximum(occurrences - 1, 1)) / information
        both_sides = early_sums * late_sums >= _BOTH_SIDES * np.maximum(early_sums**2, late_sums**2)
        passed = (occurrences >= table.fewest) & (evidence > _thresholds(table, rows, proof))
        consistency = np.where(table.rivals * rows <= _FEW_RIVALS, _FURTHER_KEY.consistency, proof.consistency)
        if not (passed := passed & both_sides & (np.abs(sizes) > consistency * errors)).any():
            return
        best = int((passed * evidence * preference).round(6).argmax())
        columns = plain.column[plain.key == best]
        if rows > 1 and not grid.monthly:
            chance = _coincidence(np.sign(sizes[best]) * misses, columns)
            if chance * table.rivals[best] * rows > _COINCIDENCES:
                return
        series[0, columns] -= sizes[best] * plain.amount[plain.key == best]
        proof = _FURTHER_KEY if rows == 1 else proof
        yield best


def _outstanding_rows(deviations: np.ndarray, table: KeyTable, grid: DayGrid) -> np.ndarray:
    """The rows that are worth a search of their own, by a quick look at all keys in all rows."""
    amounts = table.dense(deviations.shape[1])
    if grid.monthly:
        misses, amounts = irregular(deviations, grid), np.nan_to_num(irregular(amounts, grid)).round(9)
    else:
        misses = deviations - around(deviations, grid.cycle)
    needed = _thresholds(table, len(deviations), _KEY_OF_ONE_ROW)
    # Clipped, a lone accident cannot pass.
    scores = np.nan_to_num(misses / _noise(misses, _KEY_OF_ONE_ROW.tail)[:, None]).clip(-needed.max(), needed.max())
    usable = (amounts != 0).sum(axis=1) >= table.fewest
    amounts = amounts[usable] / (needed[usable] * np.linalg.norm(amounts[usable], axis=1))[:, None]
    best = np.abs(scores.astype(np.float32) @ amounts.T.astype(np.float32)).max(axis=1, initial=0)
    return np.argsort(-best, kind="stable")[: min((best > 1).sum(), _MOST_SINGLE_ROWS)]


def _keys_of(values: np.ndarray, grid: DayGrid, places: str, first: int) -> Iterator[DateKey]:
    table, (deviations, expected) = KeyTable.of(grid, places, first), _comparable(values, grid)
    found = list(_peel(_pooled(deviations, expected, grid), table, grid, 1))
    if len(values) > 1 and not (grid.monthly and found):
        deviations[:, table.column[np.isin(table.key, found)]] = np.nan
        for row in _outstanding_rows(deviations, table, grid):
            own = list(_peel(_pooled(deviations[[row]], expected[[row]], grid), table, grid, len(values)))
            deviations[:, table.column[np.isin(table.key, own)]] = np.nan
            found += own
    return (DateKey.model_validate(table.fields[position]) for position in found)


def find_keys(grid: DayGrid, values: np.ndarray) -> list[DateKey]:
    """The clearest first. Series that keep the same holidays are searched together."""
    years = _SEARCHED_MONTHS / 12 if grid.monthly else _SEARCHED_YEARS
    first = max(grid.length - int(years * YEAR_DAYS / grid.column_days), 0)
    too_short = grid.length < _FEWEST_COLUMNS or grid.length * grid.column_days < _FEWEST_DAYS
    if too_short or (grid.monthly and grid.cycle == 1):
        return []
    panel = grid.panel
    keys: list[DateKey] = []
    places = np.full(panel.series, "") if panel.places is None else panel.places
    by_series = values[:, first:].reshape(panel.series, grid.slots, -1)
    for place in np.unique(places).tolist():
        own = by_series[places == place][:: ceil(by_series.size / _SEARCHED_CELLS)]
        keys += _keys_of(own.reshape(-1, own.shape[2]), grid, place, first)
    return list(dict.fromkeys(keys))
