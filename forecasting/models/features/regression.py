"""A regression of each series on its covariates, estimated from its own history before each origin.

It explains how the target departs from the same phase of recent cycles by how the covariates depart from theirs, so a
level, a season or a slow drift needs no term. Responses are straight lines that may bend, and so go on rising beyond
the range that was seen. Nothing is stored: each forecast estimates the coefficients anew.
"""

from math import ceil

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from forecasting.models.device import batch_size
from forecasting.models.features.encoding import Regression, Term
from forecasting.models.features.history import History
from forecasting.models.recent_results import RecentResults, fingerprint

MEMORIES = {"long": 1100, "short": 120}
"""The weight of a period falls to 0 at this age: in days where each time of day has its own regression."""
_LONG_IN_SHORT = 0.08
"""The short memory keeps this much of the long one, for what has not happened lately."""
_USUAL_CYCLES, _USUAL_DAYS = 8, 28
"""A value is compared with the mean of this many cycles before it. The second holds where the cycle is a day."""
_SPIKE = 5.0
"""A departure of more than this many usual ones counts by its size, and not by its square."""
_PHASE_WIDTH = 1 / 48
"""Each time of day also learns from those about half an hour away."""
_PENALTY = 2.0
"""Coefficients are held back as if by this many observations."""
_STEADY_PENALTY = 0.01
"""Holds the coefficient of a covariate that has hardly varied in a series."""
_DAYS_PER_WEEK = 7
_KEPT_BYTES, _BYTES_OF_BOOKKEEPING = 64_000_000, 100_000
"""The effects in the latest histories are kept up to the first size, and each counts for at least the second."""


def _trailing_sum(values: Tensor, count: int) -> Tensor:
    """Along axis 1: the sum of each entry and the `count - 1` before it."""
    sums = values.cumsum(1)
    return torch.cat([sums[:, :count], sums[:, count:] - sums[:, :-count]], 1)


def _periods(values: Tensor, first: int, end: int) -> Tensor:
    """The periods from `first` up to `end` of the last axis; NaN where it has none."""
    return pad(values, (-first, end - values.shape[-1]), value=torch.nan)


def _term_values(channels: Tensor, terms: tuple[Term, ...]) -> list[Tensor]:
    """Each (series, periods). A bend counts outward from its knot, so that it is 0 for usual values."""
    means = {
        (term.channel, term.periods): channels[:, term.channel]
        if term.periods == 1
        else _trailing_sum(channels[:, term.channel], term.periods) / term.periods
        for term in terms
        if term.knot is None
    }
    columns = []
    for term in terms:
        values = means[term.channel, term.periods]
        if term.knot is not None:
            values = (values - term.knot).clamp(min=0) if term.knot > 0 else (values - term.knot).clamp(max=0)
        columns.append(values)
    return columns


def regression_scale(values: Tensor, history: History, regression: Regression) -> Tensor:
    """From the target as the model sees it, to what the regression explains."""
    offset = regression.log_offset
    return values if offset is None else (history.restore(values).clamp(min=0) / offset).log1p()


def model_scale(values: Tensor, history: History, regression: Regression) -> Tensor:
    """Undo `regression_scale`."""
    return values if regression.log_offset is None else history.transform(values.expm1() * regression.log_offset)


class RegressionRows:
    """The inputs and the target of some series, from the period `first` on, which is whole strides before the end."""

    def __init__(self, history: History, regression: Regression, series: slice, first: int) -> None:
        self.regression, self.season = regression, history.problem.season
        self.phases = self.season if regression.by_phase else 1
        length = history.values.shape[1]
        end = length + regression.stride + self.season * ceil(history.problem.reach / self.season)
        channels = _periods(history.future[series, :, history.span :], first, end).double().nan_to_num()
        columns = _term_values(channels, regression.terms)
        if regression.by_phase:
            weekdays = torch.tensor(history.times.day_of_week.to_numpy(), device=history.device)
            days = one_hot(weekdays.long(), _DAYS_PER_WEEK)
            columns += _periods(days.T.double(), first, end).nan_to_num()[:, None].expand(-1, len(channels), -1)
        self.inputs = torch.stack(columns, 2) if columns else channels.mT[..., :0]
        """(series, periods, inputs), up to a stride and a reach past the end of the history."""
        self.target = regression_scale(_periods(history.values[series], first, length), history, regression)

    def departures(self) -> tuple[Tensor, Tensor]:
        """Rows (series, periods, inputs + 2) of the inputs, a constant for the drift, and the target; and weights."""
        seen, cycles = ~self.target.isnan(), _USUAL_DAYS if self.regression.by_phase else _USUAL_CYCLES
        ones, target = seen.double()[..., None], self.target.nan_to_num()[..., None]
        values = torch.cat([self.inputs[:, : seen.shape[1]] * ones, ones, target], 2).unflatten(1, (-1, self.season))
        earlier = _trailing_sum(values, cycles + 1).sub_(values)
        counts = earlier[..., -2:-1].clone()
        rows = values.sub_(earlier.div_(counts.clamp(min=1))).flatten(1, 2)
        rows[..., -2] = 1
        counted = (seen & (counts.flatten(1) > 0)).double()
        sizes = rows[..., -1].abs() * counted
        recent = max(cycles * self.season, MEMORIES["short"] // 4)
        usual = _trailing_sum(sizes, recent) / _trailing_sum(counted, recent).clamp(min=1)
        # Calm and wild stretches count more alike. The overall size keeps a flat stretch from counting without end.
        usual = usual + sizes.cumsum(1) / counted.cumsum(1).clamp(min=1)
        weights = counted / (usual * torch.maximum(usual, 2 * sizes / _SPIKE))
        return rows, weights.nan_to_num(posinf=0)

    def by_stride(self, values: Tensor) -> Tensor:
        """From (series, periods, n) to (series, strides, phases, rows, n)."""
        return values.unflatten(1, (-1, self.regression.stride // self.phases, self.phases)).transpose(2, 3)

    def solve(self, rows: Tensor, weights: Tensor, shares: Tensor) -> Tensor:
        """Coefficients (series, fits, phases, inputs + 1). Each fit counts the strides by `shares` (fits, strides)."""
        products = self.by_stride(rows * weights[..., None]).mT @ self.by_stride(rows)
        counts = self.by_stride((weights > 0).double()[..., None]).sum(3)
        gap = torch.arange(self.phases, device=rows.device).double()
        gap = (gap[:, None] - gap).abs() / self.phases
        nearness = (-torch.minimum(gap, 1 - gap) / _PHASE_WIDTH).exp()
        gram, counts = (
            (nearness @ (shares @ part.flatten(2)).unflatten(2, (self.phases, -1))).unflatten(3, part.shape[3:])
            for part in (products, counts)
        )
        # Each time of day is pulled toward the coefficients of the whole day, which has seen more of the extremes.
        overall = self._ridge(gram.mean(2, keepdim=True), counts.sum(2, keepdim=True) / nearness[0].sum(), 0)
        return overall if self.phases == 1 else self._ridge(gram, counts, overall)

    def _ridge(self, gram: Tensor, counts: Tensor, prior: Tensor | float) -> Tensor:
        """Coefficients from the products of `counts` rows, pulled toward `prior`."""
        terms, squares = self.regression.terms, gram.diagonal(dim1=3, dim2=4)[..., :-1]
        # A bend is held by the spread of its whole input: a few extreme days then change the slope only a little.
        wholes = [terms.index(term.model_copy(update={"knot": None})) for term in terms]
        spreads = squares[..., [*wholes, *range(len(terms), squares.shape[3])]]
        penalty = (_PENALTY * spreads + _STEADY_PENALTY * squares[..., -1:]) / counts.clamp(min=1) + (counts == 0)
        factor = torch.linalg.cholesky_ex(gram[..., :-1, :-1] + penalty.diag_embed())[0]
        coefficients = torch.cholesky_solve((gram[..., :-1, -1] + penalty * prior)[..., None], factor)
        return coefficients[..., 0].nan_to_num(posinf=0, neginf=0)


class CovariateEffects:
    """What the covariates add to each series around every origin from `first_origin` on, on the regression's scale."""

    def __init__(self, history: History, regression: Regression, first_origin: int, span: int) -> None:
        """`span` is how far before an origin the effects are wanted, in whole seasons."""
        self.stride, self.span, self.length = regression.stride, span, history.values.shape[1]
        self.first_origin = first_origin
        self.fits = ceil((self.length - first_origin) / self.stride) + 1
        """Coefficients are estimated at the end of the history, and every stride before it."""
        longest = MEMORIES["long"] * (history.problem.season if regression.by_phase else 1)
        strides = self.fits - 1 + ceil(max(span, min(longest, first_origin)) / self.stride)
        size = batch_size(strides * self.stride * (len(regression.terms) + _DAYS_PER_WEEK), history.device)
        parts = (
            RegressionRows(history, regression, slice(row, row + size), self.length - strides * self.stride)
            for row in range(0, len(history.values), size)
        )
        self.values = torch.cat([self._effects(part, strides) for part in parts])
        """(series, fits, MEMORIES, periods), from `span` periods before each fit."""

    def _effects(self, rows: RegressionRows, strides: int) -> Tensor:
        ends = torch.arange(strides - self.fits + 1, strides + 1, device=rows.target.device)
        ages = (ends[:, None] - 1 - torch.arange(strides, device=ends.device)).double() * self.stride / rows.phases
        long, short = ((1 - ages / memory).clamp(min=0) * (ages >= 0) for memory in MEMORIES.values())
        shares = torch.stack([long, short + _LONG_IN_SHORT * long], 1).flatten(0, 1)
        coefficients = rows.solve(*rows.departures(), shares)[..., :-1].unflatten(1, (self.fits, -1))
        ahead, effects = rows.inputs.shape[1] - rows.target.shape[1], []
        for fit, end in enumerate((ends * self.stride).tolist()):
            inputs = rows.inputs[:, end - self.span : end + ahead].unflatten(1, (-1, rows.phases))
            effects.append(torch.einsum("scpi,smpi->smcp", inputs, coefficients[:, fit]).flatten(2))
        return torch.stack(effects, 1)

    def around(self, rows: Tensor, origins: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """By the last fit up to each origin: the context's (windows, MEMORIES, span), and those of the steps."""
        since = origins - self.length + (self.fits - 1) * self.stride
        fits, offsets = since // self.stride, since % self.stride
        before = self.values.unfold(3, self.span, 1)[rows, fits, :, offsets]
        after = self.values[rows[:, None], fits[:, None], :, self.span + offsets[:, None] + steps]
        return before, after.mT


_recent_effects = RecentResults[CovariateEffects](_KEPT_BYTES, lambda kept: _BYTES_OF_BOOKKEEPING + kept.values.nbytes)


def shared_effects(history: History, regression: Regression, first_origin: int, span: int) -> CovariateEffects:
    """`CovariateEffects`, estimated once for all the members that have the same history and regression."""
    forms = history.problem.model_dump_json(), regression.model_dump_json()
    settings = repr((forms, first_origin, span, history.span, history.device))
    arrays = history.values.cpu().numpy(), history.future.cpu().numpy(), history.times.day_of_week.to_numpy()
    return _recent_effects.get(
        fingerprint(settings, arrays), lambda: CovariateEffects(history, regression, first_origin, span)
    )
