"""The effects that a model has learned, and what they mean for the series of any panel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Self

import numpy as np
from pydantic import Field

from forecasting.models.effects.adjustment import NO_ADJUSTMENT, Adjustment, joined
from forecasting.models.effects.date_keys import DateKey
from forecasting.models.effects.day_grid import DayGrid, Exposure
from forecasting.models.effects.effect_sizes import EffectFit, KeyEffect
from forecasting.models.effects.key_search import find_keys
from forecasting.panel.by_target import rows_of
from forecasting.panel.panel import Panel
from forecasting.records import Record

_LEARNING_SWEEPS = 3
"""Keys that share a date, such as Christmas and the 25th of the month, settle their parts in this many turns."""
_RARE_SHARE = 0.5
"""Keys are kept out of the ordinary level, clearest first, until they would cover this share of the history."""
_SMALLEST_EFFECT, _SMALLEST_EFFECT_FOR_MONTHS = 0.02, 0.002
_LARGEST_EXPONENT = 10
_COVARIATE_CELLS = 100_000
"""The dates' effects on a covariate are sought in a sample of series with about this many values."""
_FEWEST_MEASURED_VALUES = 20
"""A covariate with fewer different values is a flag or a count of days, which dates do not scale."""
_CLEAR_IN_COVARIATE = 2.5
"""In standard errors."""
_CLEAR_BY_CHANCE = 0.15
"""A wild covariate, such as the wind, can seem to be moved by up to this share of the dates."""


class DateEffects(Record):
    """What all series have in common is stored. How each differs is estimated from its own history, whenever needed."""

    effects: tuple[KeyEffect, ...] = ()
    of_covariates: dict[str, tuple[KeyEffect, ...]] = {}
    """The same dates' effects on covariates. They are taken out as well, or a model would count the date a second time.

    On Christmas Day the price of power is low, and so is the load that is expected for it.
    """
    by_target: dict[str, "DateEffects"] = Field({}, exclude_if=lambda effects: not effects)
    """Several targets have theirs here instead, since a fair that doubles the units does not double the price."""

    @classmethod
    def learn(cls, known: Panel, targets: Iterable[str] = ()) -> Self:
        """Every declared event, and the dates whose effect the history shows clearly, for each of several `targets`."""
        if rows := {name: rows_of(name, known) for name in targets}:
            return cls(
                by_target={name: cls.learn(known.select(own)) if len(own) else cls() for name, own in rows.items()}
            )
        grid = DayGrid(known)
        values = grid.values()
        events = [DateKey(kind="event", name=name) for name in known.events]
        held = {key: grid.in_columns(grid.exposure(key)) for key in events}
        without_events = values.copy()
        for columns, amounts in held.values():
            without_events[:, columns] = np.where(amounts > 0, np.nan, without_events[:, columns])
        held |= {key: grid.in_columns(grid.exposure(key)) for key in find_keys(grid, without_events)}
        if not held:
            return cls()

        effects, covered = [], np.zeros(grid.length, bool)
        for key, (columns, _) in held.items():
            rare = key.kind == "event" or covered.sum() + (~covered[columns]).sum() <= _RARE_SHARE * grid.length
            covered[columns] |= rare and key.kind != "event"
            effects.append(KeyEffect(key=key, rare=bool(rare)))
        fit = _fitted(grid, values, effects, list(held.values()), learn=True, sweeps=_LEARNING_SWEEPS)
        smallest = _SMALLEST_EFFECT_FOR_MONTHS if grid.monthly else _SMALLEST_EFFECT
        kept = (e for e in fit.effects if e.key.kind == "event" or max(-e.lowest, e.highest) >= smallest)
        learned = tuple(kept)
        return cls(effects=learned, of_covariates={} if grid.monthly else _covariate_effects(known, learned))

    def adjustment(self, known: Panel, whole: Panel | None = None) -> Adjustment:
        """From the history of `known`, for all its periods, or for those of the longer panel that it was cut from.

        A series' numbers do not depend on the other series. An event that is new since the fit is sized like any other.
        """
        if self.by_target:
            return joined([(rows, own.adjustment(part, whole)) for rows, own, part in self._parts(known)], known.series)
        if not (sized := self._sized(known, whole)):
            return NO_ADJUSTMENT
        return replace(_adjustment(*sized, range(len(sized[1]))), covariates=self._in_covariates(known, whole))

    def adjustments_by_cause(self, known: Panel) -> tuple[Adjustment, Adjustment, dict[str, Adjustment]]:
        """The `adjustment` for all of `known`, the part of it that dates make, and that of each event."""
        if self.by_target:
            parts = [(rows, own.adjustments_by_cause(part)) for rows, own, part in self._parts(known)]
            join = partial(joined, series=known.series)
            return (
                join([(rows, whole) for rows, (whole, _, _) in parts]),
                join([(rows, of_dates) for rows, (_, of_dates, _) in parts]),
                {name: join([(rows, events[name]) for rows, (_, _, events) in parts]) for name in known.events},
            )
        if not (sized := self._sized(known, None)):
            return NO_ADJUSTMENT, NO_ADJUSTMENT, dict.fromkeys(known.events, NO_ADJUSTMENT)
        keys = [effect.key for effect in sized[0].effects]
        dates = [position for position, key in enumerate(keys) if key.kind != "event"]
        events = {key.name: _adjustment(*sized, [n]) for n, key in enumerate(keys) if key.kind == "event"}
        whole = replace(_adjustment(*sized, range(len(keys))), covariates=self._in_covariates(known, None))
        return whole, _adjustment(*sized, dates) if dates else NO_ADJUSTMENT, events

    def _parts(self, known: Panel) -> Iterator[tuple[np.ndarray, "DateEffects", Panel]]:
        """For each of several targets: its rows in `known`, its effects and its series."""
        for name, own in self.by_target.items():
            if len(rows := rows_of(name, known)):
                yield rows, own, known.select(rows)

    def _in_covariates(self, known: Panel, whole: Panel | None) -> dict[str, Adjustment]:
        return {
            name: DateEffects(effects=own).adjustment(_covariate_as_target(known, name), whole)
            for name, own in self.of_covariates.items()
            if name in known.future or name in known.past
        }

    def _sized(self, known: Panel, whole: Panel | None) -> tuple[EffectFit, list[Exposure], DayGrid] | None:
        """The size of each effect for each series, and where it falls. None if there is nothing to size."""
        learned = {effect.key.name for effect in self.effects if effect.key.kind == "event"}
        new = (KeyEffect(key=DateKey(kind="event", name=name)) for name in known.events if name not in learned)
        if not (effects := [*self.effects, *new]) or not known.series:
            return None
        grid = DayGrid(replace(known, times=whole.times) if whole else known)
        exposures = [grid.exposure(effect.key) for effect in effects]
        held = [grid.in_columns(exposure) for exposure in exposures]
        return _fitted(grid, grid.values(), effects, held, learn=False), exposures, grid


def _fitted(
    grid: DayGrid, values: np.ndarray, effects: Sequence[KeyEffect], held: list[Exposure], learn: bool, sweeps: int = 2
) -> EffectFit:
    """The first sweep sizes every effect, and each further one those that overlap."""
    fit = EffectFit(grid, values, effects, held)
    for position in [*range(len(effects)), *_overlapping(held, grid) * (sweeps - 1)]:
        fit.improve(position, learn)
    return fit


def _covariate_as_target(known: Panel, name: str) -> Panel:
    return replace(known, target=(known.future | known.past)[name][:, : known.length], spans={})


def _covariate_effects(known: Panel, of_target: Sequence[KeyEffect]) -> dict[str, tuple[KeyEffect, ...]]:
    """For each covariate that is a measurement, those of the target's dates that clearly move it too."""
    dates = [KeyEffect(key=effect.key, rare=effect.rare) for effect in of_target if effect.key.kind != "event"]
    names = [name for name in known.future | known.past if name not in known.categorical]
    if not dates or not names:
        return {}
    sample = known.select(np.arange(0, known.series, ceil(known.target.size / _COVARIATE_CELLS)))
    grid = DayGrid(sample)
    held = [grid.in_columns(grid.exposure(effect.key)) for effect in dates]
    found = {}
    for name in names:
        covariate = _covariate_as_target(sample, name)
        if len(np.unique(covariate.target)) < _FEWEST_MEASURED_VALUES:
            continue
        fit = _fitted(grid, DayGrid(covariate).values(), dates, held, learn=True)
        clear = tuple(filter(_is_clear, fit.effects))
        if len(clear) > _CLEAR_BY_CHANCE * len(dates):
            found[name] = clear
    return found


def _is_clear(effect: KeyEffect) -> bool:
    least = max(_SMALLEST_EFFECT, _CLEAR_IN_COVARIATE * effect.standard_error)
    return effect.occurrences > 1 and abs(effect.size) > least


def _overlapping(held: list[Exposure], grid: DayGrid) -> list[int]:
    """The positions of the keys whose sizes depend on another's."""
    counts = np.bincount(np.concatenate([exposure.positions for exposure in held]), minlength=grid.length)
    shared = counts > 1 if not grid.monthly else np.full(grid.length, len(held) > 1)
    return [position for position, exposure in enumerate(held) if shared[exposure.positions].any()]


def _adjustment(fit: EffectFit, exposures: list[Exposure], grid: DayGrid, chosen: Sequence[int]) -> Adjustment:
    """That of the effects at the positions `chosen`."""
    periods = np.unique(np.concatenate([exposures[position].positions for position in chosen]))
    product, total = np.ones((grid.panel.series, len(periods))), np.zeros((grid.panel.series, len(periods)))
    for (own, amounts), sizes in ((exposures[position], fit.sizes[position]) for position in chosen):
        change, positions = amounts * grid.in_periods(sizes, own), np.searchsorted(periods, own)
        product[:, positions] *= np.maximum(1 + change, 0)
        total[:, positions] += change
    factor = np.exp(total.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)) if grid.monthly else product
    multiplies, unit = grid.in_periods(fit.multiplies, periods), grid.in_periods(fit.unit, periods)
    shift, deviation = np.where(multiplies, 0, total * unit), None
    if fit.only_on_dates.any():
        deviation = np.abs(shift) * grid.in_periods(fit.scatter_on_dates(), periods)
    return Adjustment(periods, np.where(multiplies, factor, 1), shift, deviation)
