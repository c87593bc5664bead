"""What a model has learned of its monotone columns, and what that means for the series of any panel."""

from dataclasses import replace
from math import ceil

import numpy as np

from forecasting.models.features.encoding import Channel
from forecasting.models.preparation.closure_flags import ClosureFlags
from forecasting.models.recent_results import RecentResults, fingerprint
from forecasting.panel.fills import completed, forward
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel
from forecasting.planning.monotone.peer_groups import PeerGroups
from forecasting.planning.monotone.plan_effect import PlanEffect
from forecasting.planning.monotone.pooled_regression import LARGEST_EXPONENT, PooledRegression, unit_of
from forecasting.planning.monotone.pooling import Pool
from forecasting.planning.monotone.response_curve import ResponseCurve
from forecasting.records import Record

_REMEMBERED_PERIODS, _REMEMBERED_CYCLES = 730, 12
"""A series' sensitivity is estimated from this much of its history, whichever is longer."""
_LEAST_SHARE = 0.1
"""A series whose history shows no response, or one of the wrong sign, gets this share of the common one."""
_BATCH_CELLS = 2_000_000
"""Bounds the memory of the regression's inputs."""
_KEPT_BYTES, _BYTES_OF_BOOKKEEPING = 8_000_000, 10_000
_recent_sensitivities = RecentResults[np.ndarray](_KEPT_BYTES, lambda kept: _BYTES_OF_BOOKKEEPING + kept.nbytes)


class Responses(Record):
    """What all series have in common is stored. How sensitive each is comes from its own history, whenever needed."""

    curves: tuple[ResponseCurve, ...] = ()
    multiplies: bool = True
    nonnegative: bool = True
    cycle: int = 1
    controls: tuple[Channel, ...] = ()
    """The other future columns, whose effects must not be credited to the curves. Nor must those of `events`."""
    events: tuple[str, ...] = ()
    closures: ClosureFlags = ClosureFlags()
    peers: PeerGroups = PeerGroups()
    pool: Pool | None = None
    """For the curves, the controls and the events, in that order. None if there was nothing to learn from."""
    usual_effect: float = 0.0
    """For a series without history, as is `unit`: the effect at which the others' levels were forecast."""
    unit: float = 1.0

    @property
    def columns(self) -> list[str]:
        return [curve.column for curve in self.curves]

    @property
    def memory(self) -> int:
        return max(_REMEMBERED_PERIODS, _REMEMBERED_CYCLES * self.cycle)

    def separate(self, panel: Panel, cutoff: int) -> tuple[Panel, PlanEffect | None]:
        """The panel after `cutoff` periods without the monotone columns and their effects, and that of their plan.

        The first does not depend on the plan. A panel that has no such columns is returned as it is, with None.
        """
        if not self.curves or self.columns[0] not in panel.future:
            return panel, None
        known, plans, closed = self.open_history(panel, cutoff)
        effects = self.effects(known, plans)
        effects -= np.nan_to_num(self.mean_effects(known, effects), nan=self.usual_effect)[:, None]
        if self.multiplies:
            factor, shift = np.exp(effects), np.zeros_like(effects)
        else:
            unit = np.nan_to_num(unit_of(known.target[:, -self.memory :]), nan=self.unit)
            factor, shift = np.ones_like(effects), effects * unit
        target = (known.target - shift[:, :cutoff]) / factor[:, :cutoff]
        if self.nonnegative:
            target = np.where(known.target < 0, known.target, target.clip(min=0))
        effect = PlanEffect(factor[:, cutoff:] * ~closed, shift[:, cutoff:] * ~closed)
        masked = None if panel.masked is None else panel.masked[:, :cutoff]
        return replace(
            known, target=target, masked=masked, past={name: known.past[name] for name in panel.past}
        ), effect

    def open_history(self, panel: Panel, cutoff: int) -> tuple[Panel, dict[str, np.ndarray], np.ndarray]:
        """What is known at `cutoff`, less the closed periods, and with the monotone columns as `past` ones.

        Also their plans, and the steps that those close, each (series, reach).
        """
        known = panel.known_at(cutoff)
        plans = {name: known.future[name][:, cutoff:] for name in self.columns}
        # Gaps in the history are filled from the history alone, so that it owes nothing to the plan.
        revisions = {name: cells for name, cells in panel.earlier.items() if name in plans}
        as_past = replace(panel, future={}, past={name: panel.future[name] for name in plans}, earlier=revisions)
        histories = {name: completed(values) for name, values in as_past.known_at(cutoff).past.items()}
        flags = {name: np.hstack([histories[name], plans[name]]) for name in plans}
        opened, closed = self.closures.apply(replace(known, future=flags))
        future = {name: values for name, values in known.future.items() if name not in plans}
        return replace(known, target=opened.target, future=future, past=known.past | histories), plans, closed

    def effects(self, known: Panel, plans: dict[str, np.ndarray]) -> np.ndarray:
        """(series, length + reach): as logarithms if they multiply, else in units. 0 at the columns' usual values."""
        total = np.zeros((known.series, len(known.times)))
        for curve, sensitivity in zip(self.curves, self.sensitivities(known).T, strict=True):
            history = known.past[curve.column]
            usual = curve.usual_values(history[:, -self.memory :])
            usual = np.where(np.isnan(usual), np.array(curve.usual)[curve.peers.of(known), None], usual)
            values = np.hstack([forward(np.where(curve.readable(history), history, np.nan)), plans[curve.column]])
            total += sensitivity[:, None] * curve.heights(values, usual)
        return total.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT) if self.multiplies else total

    def mean_effects(self, known: Panel, effects: np.ndarray) -> np.ndarray:
        """(series,): the one effect that gives the history its mean. NaN for a series without history."""
        seen = np.where(np.isnan(known.target), np.nan, effects[:, : known.length])[:, -self.memory :]
        return np.log(mean_of(np.exp(seen), 1)) if self.multiplies else mean_of(seen, 1)

    def regression_rows(self, known: Panel) -> tuple[np.ndarray, np.ndarray]:
        """The remembered target (series, periods), and its inputs (series, inputs, periods) in the pool's order."""
        recent = slice(max(known.length - self.memory, 0), known.length)
        target, inputs = known.target[:, recent], []
        for curve in self.curves:
            values = known.past[curve.column][:, recent]
            target = np.where(curve.readable(values), target, np.nan)
            inputs.append(curve.heights(values, curve.usual_values(values)))
        for channel in self.controls:
            values = known.future[channel.column][:, recent] if channel.column in known.future else 0 * target
            inputs.append(np.nan_to_num(channel.read(values)))
        inputs += [known.during(name)[:, recent] for name in self.events]
        return target, np.stack(inputs, axis=1)

    def sensitivities(self, known: Panel) -> np.ndarray:
        """(series, curves): what each curve is multiplied by. None is negative."""
        if (pool := self.pool) is None or not known.series:
            return np.zeros((known.series, len(self.curves)))
        cells = known.series * min(known.length, self.memory) * len(pool.errors)
        batches = np.array_split(np.arange(known.series), min(ceil(cells / _BATCH_CELLS), known.series))
        return np.concatenate([self._sensitivities(known.select(rows), pool) for rows in batches])

    def _sensitivities(self, known: Panel, pool: Pool) -> np.ndarray:
        (target, inputs), groups = self.regression_rows(known), self.peers.of(known)

        def estimate() -> np.ndarray:
            found = PooledRegression(target, inputs, self.cycle, self.multiplies).fit(groups, pool)
            least = _LEAST_SHARE * np.maximum(pool.means[0], 0)
            return np.asarray(np.maximum(found.values, least)[:, : len(self.curves)])

        # Every candidate of a backtest, and every scenario, asks about the same history.
        return _recent_sensitivities.get(fingerprint(self.model_dump_json(), [target, inputs, groups]), estimate)
