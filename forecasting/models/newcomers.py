"""The forecast of a series without history: it behaves as the others with its static covariates lately did.

Its level comes from a regression of the others' levels on their static covariates. Its steps follow the calendar and
its future covariates as the others do on average. Effects multiply, unless the data has negative values. All is
learned at the fit, so the forecast does not depend on the series beside it.
"""

from math import ceil
from typing import NamedTuple, Self

import numpy as np

from forecasting.models.contract import LEVELS, Problem, State, pack
from forecasting.models.features.encoding import Channel, Encoding, phases
from forecasting.models.parameters import Parameters, WindowParameters
from forecasting.panel.by_target import rows_of
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel
from forecasting.records import Record

_SAMPLED_CELLS = 400_000
"""Bounds the values of the target and the inputs that are learned from, down to `_FEWEST_SERIES` series."""
_FEWEST_SERIES, _MOST_SERIES = 1000, 5000
_PHASES = {"day": 24, "week": 7, "year": 12}
"""The parts of each cycle that have an effect of their own."""
_SMALLEST_SHARE = 0.01
"""Of a mean: what stands in for zero under the logarithm."""
_LARGEST_LOG_EFFECT = 3.0
_DAYS_FOR_YEAR = 330
"""The months get effects only if the recent periods cover this many days."""
_SPREAD_CELLS = 20_000
_ROUNDS = 12
_LARGEST_LEVERAGE = 0.9


class _Form(Record):
    """How the inputs are read."""

    encoding: Encoding
    logged: tuple[str, ...]
    """The positive numeric columns, whose logarithm is read: a price acts by its ratio to the usual one."""
    cycles: tuple[str, ...]
    multiplies: bool

    def _read(self, channel: Channel, values: np.ndarray) -> np.ndarray:
        if channel.column in self.logged:
            return np.nan_to_num(np.log(np.maximum(values / channel.centre, _SMALLEST_SHARE)))
        return np.nan_to_num(channel.read(values))

    def step_inputs(self, panel: Panel, periods: slice) -> list[np.ndarray]:
        """Each (series, periods), or (periods,) for the calendar."""
        inputs = [self._read(channel, panel.future[channel.column][:, periods]) for channel in self.encoding.future]
        for cycle in self.cycles:
            parts = (phases(panel.times[periods], cycle) * _PHASES[cycle]).round() % _PHASES[cycle]
            inputs += [(parts == part) - 1 / _PHASES[cycle] for part in range(_PHASES[cycle])]
        return inputs

    def effects(self, panel: Panel, periods: slice, slopes: np.ndarray) -> np.ndarray:
        """(series, periods)."""
        total = np.zeros((panel.series, len(panel.times[periods])))
        for slope, values in zip(slopes, self.step_inputs(panel, periods), strict=True):
            total += slope * values
        return total.clip(-_LARGEST_LOG_EFFECT, _LARGEST_LOG_EFFECT) if self.multiplies else total

    def numbers(self, panel: Panel) -> np.ndarray:
        """(series, n): a constant, and the numeric static columns."""
        static = (self._read(channel, panel.static[channel.column].to_numpy(float)) for channel in self.encoding.static)
        return np.column_stack([np.ones(panel.series), *static])


def _ridge(inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares, shrunk as far as the inputs are many for the rows."""
    gram = inputs.T @ inputs
    penalty = gram.diagonal() * inputs.shape[1] / len(inputs) + 1e-9
    return np.linalg.solve(gram + np.diag(penalty), inputs.T @ target)


def _slopes(form: _Form, panel: Panel, periods: slice) -> np.ndarray:
    """Of the step inputs, from how each series moves about its own mean."""
    columns = len(form.encoding.future) + sum(_PHASES[cycle] for cycle in form.cycles)
    panel = panel.select(
        np.arange(0, panel.series, ceil(panel.target[:, periods].size * (columns + 1) / _SAMPLED_CELLS))
    )
    target = panel.target[:, periods]
    if form.multiplies:
        offset = mean_of(target.clip(min=0), 1) * (_SMALLEST_SHARE + (target <= 0).mean(1))
        target = np.log(target.clip(min=0) + np.where(offset > 0, offset, 1)[:, None])
    seen = ~np.isnan(target)
    table = np.stack([np.where(seen, values, np.nan) for values in (*form.step_inputs(panel, periods), target)], 2)
    table = (table - mean_of(table, 1)[:, None])[seen]
    return _ridge(table[:, :-1], table[:, -1])


class _Levels(NamedTuple):
    """The series' levels as a sum over their static columns."""

    weights: np.ndarray
    """Of `_Form.numbers`."""
    labels: np.ndarray
    """(columns, codes): the effect of each label. That of code 0, an unknown label, is 0."""
    errors: np.ndarray
    """(series,): how far each level would have been missed without the series itself."""

    @classmethod
    def fit(cls, levels: np.ndarray, numbers: np.ndarray, codes: np.ndarray, size: int) -> Self:
        """By backfitting. A label's effect is shrunk as far as its series are few and the other labels alike."""
        weights, labels = np.zeros(numbers.shape[1]), np.zeros((codes.shape[1], size))
        left, pulls, leverage = levels.copy(), np.ones(len(labels)), np.zeros(len(levels))
        centred = numbers[:, 1:] - numbers[:, 1:].mean(0)
        for _ in range(_ROUNDS):
            left += numbers @ weights
            weights[1:] = _ridge(centred, left)
            weights[0] = (left - numbers[:, 1:] @ weights[1:]).mean()
            left -= numbers @ weights
            leverage[:] = len(weights) / len(levels)
            # Broad columns come first, so that a region's effect is not credited to its stores.
            for column in np.argsort(codes.max(0), kind="stable"):
                own = codes[:, column]
                left += labels[column, own]
                counts = np.bincount(own, minlength=size) + pulls[column]
                labels[column, 1:] = (np.bincount(own, left, size) / counts)[1:]
                left -= labels[column, own]
                leverage += (own > 0) / counts[own]
            leverage = leverage.clip(max=_LARGEST_LEVERAGE)
            noise = (left**2 / (1 - leverage)).mean() + 1e-12
            pulls = noise / (np.take_along_axis(labels, codes.T, 1).var(1) + 1e-12)
        return cls(weights, labels, left / (1 - leverage))


def fit_newcomers(panel: Panel, problem: Problem, parameters: Parameters) -> State:
    """What `predict_newcomers` needs. Of several targets, each learns from its own series alone."""
    if not problem.targets:
        return _fit(panel, problem, parameters)
    state: State = {}
    for target, nonnegative in problem.targets.items():
        own = problem.model_copy(update={"nonnegative": nonnegative})
        learned = _fit(panel.select(rows_of(target, panel)), own, parameters)
        state |= {f"{key} of {target}": values for key, values in learned.items()}
    return state


def predict_newcomers(state: State, panel: Panel, problem: Problem) -> np.ndarray:
    """Quantiles that broadcast to (series, reach, LEVELS). Without covariates, those of the others' recent values."""
    if not problem.targets:
        return _predict(state, panel)
    quantiles = np.full((panel.series, problem.reach, len(LEVELS)), np.nan)
    for target in problem.targets:
        if len(rows := rows_of(target, panel)):
            own = {key.removesuffix(f" of {target}"): values for key, values in state.items()}
            quantiles[rows] = _predict(own, panel.select(rows))
    return quantiles


def _fit(panel: Panel, problem: Problem, parameters: Parameters) -> State:
    periods = slice(max(0, panel.length - problem.context), panel.length)
    if np.isnan(panel.target[:, periods]).all():
        periods = slice(0, panel.length)
    observed = np.flatnonzero(~np.isnan(panel.target[:, periods]).all(axis=1))
    if not len(observed):
        return {"newcomer": np.zeros(len(LEVELS))}
    count = np.clip(_SAMPLED_CELLS // (periods.stop - periods.start), _FEWEST_SERIES, _MOST_SERIES)
    panel = panel.recent(observed[:: ceil(len(observed) / count)], periods.stop - periods.start)
    periods, target = slice(0, panel.length), panel.target
    encoding = Encoding.learn(panel, parameters if isinstance(parameters, WindowParameters) else WindowParameters())
    if not (encoding.future or encoding.static or encoding.categories):
        return {"newcomer": np.quantile(target[~np.isnan(target)], LEVELS)}

    columns = panel.future | {channel.column: panel.static[channel.column] for channel in encoding.static}
    numeric = [channel.column for channel in (*encoding.future, *encoding.static) if channel.code is None]
    multiplies = problem.nonnegative and bool((mean_of(target, 1) > 0).any())
    whole_year = (panel.origin - panel.times[0]).days >= _DAYS_FOR_YEAR
    form = _Form(
        encoding=encoding.model_copy(update={"past": ()}),
        logged=tuple(name for name in numeric if multiplies and np.nanmin(columns[name]) > 0),
        cycles=tuple(cycle for cycle in problem.calendar if cycle in _PHASES and (cycle != "year" or whole_year)),
        multiplies=multiplies,
    )
    slopes = _slopes(form, panel, periods)
    effects = form.effects(panel, periods, slopes)
    plain = target * np.exp(-effects) if multiplies else target - effects
    levels = mean_of(plain, 1)
    if multiplies:
        levels = np.log(levels.clip(min=_SMALLEST_SHARE * np.median(levels[levels > 0])))
    codes, size = encoding.codes(panel), 1 + max(map(len, encoding.categories.values()), default=0)
    fitted = _Levels.fit(levels, form.numbers(panel), codes, size)
    cells = np.argwhere(~np.isnan(plain))
    rows, columns_drawn = cells[np.random.default_rng(0).choice(len(cells), min(len(cells), _SPREAD_CELLS), False)].T

    def spread(unknown: np.ndarray) -> np.ndarray:
        """The quantiles of the values about a level that lacks the labels' effects `unknown` (series,)."""
        guess = (levels - fitted.errors - unknown)[rows]
        misses = plain[rows, columns_drawn] * np.exp(-guess) if multiplies else plain[rows, columns_drawn] - guess
        return np.quantile(misses, LEVELS)

    label_effects = np.take_along_axis(fitted.labels, codes.T, 1)
    return {
        "newcomer_form": pack(form.model_dump_json().encode()),
        "newcomer_slopes": slopes,
        "newcomer_weights": fitted.weights,
        "newcomer_labels": fitted.labels,
        "newcomer_spreads": np.stack([spread(each) for each in (0 * levels, *label_effects)]),
    }


def _predict(state: State, panel: Panel) -> np.ndarray:
    if "newcomer_form" not in state:
        return state["newcomer"]
    form = _Form.model_validate_json(state["newcomer_form"].tobytes())
    codes, spreads = form.encoding.codes(panel), state["newcomer_spreads"]
    levels = form.numbers(panel) @ state["newcomer_weights"]
    levels += np.take_along_axis(state["newcomer_labels"], codes.T, 1).sum(0)
    centres = (levels[:, None] + form.effects(panel, slice(panel.length, None), state["newcomer_slopes"]))[..., None]
    # Of a series' unknown labels, that whose column matters most sets the spread.
    applies = np.column_stack([np.ones(panel.series, bool), codes == 0])
    spread = spreads[np.where(applies, np.ptp(spreads, axis=1), -1).argmax(1), None]
    return np.exp(centres) * spread if form.multiplies else centres + spread
