"""What Chronos reads of a panel: how far back, which covariates, and which series together.

Its time grows with its tokens, so all limits are counts of them. This module does not import Chronos.
"""

from dataclasses import dataclass

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.neural.chronos_inputs import PATCH, covariate_values, varies
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel

_FULL_CONTEXT = 8192
"""The longest history that Chronos-2 was trained on."""
_FORECAST_TOKENS = 64_000
"""The context is shortened until one forecast of all series takes no more, but never below `least_context`."""
_LEAST_CYCLES, _LEAST_CONTEXT_RANGE = 3, (512, 1100)
_GROUP_ROWS = 100
"""Chronos-2's makers advise groups of about this many series and covariates."""
GROUP_TOKENS = 4096
"""Bounds the memory of a group, and of a batch on a CPU."""
_MOST_COVARIATES = 16
"""Each costs as much as a series, so of more than these only the closest to the target are read."""


@dataclass(frozen=True)
class ChronosBudget:
    context: int
    covariates: list[str]
    groups: list[np.ndarray]
    """Rows of the panel. Each series is in one."""
    tokens: int
    """About what one forecast of all series takes."""


def least_context(problem: Problem) -> int:
    """Three cycles of the longest season, within a range."""
    longest_season = max((problem.season, *problem.long_seasons))
    return int(np.clip(_LEAST_CYCLES * longest_season, *_LEAST_CONTEXT_RANGE))


def _closest_covariates(panel: Panel) -> list[str]:
    """Those with the largest mean absolute correlation with the target, if there are too many to read all."""
    names = [*panel.future, *panel.past]
    if len(names) <= _MOST_COVARIATES:
        return names
    first = max(0, panel.length - _FULL_CONTEXT)
    target = panel.target[:, first:] - mean_of(panel.target[:, first:], 1)[:, None]

    def closeness(name: str) -> float:
        values = covariate_values(panel, name, first, target)[:, : target.shape[1]]
        values = values - mean_of(values, 1)[:, None]
        spreads = np.sqrt(mean_of(values**2, 1) * mean_of(target**2, 1))
        return float(np.nansum(np.abs(mean_of(values * target, 1)) / np.where(spreads > 0, spreads, np.nan)))

    return sorted(names, key=closeness, reverse=True)[:_MOST_COVARIATES]


def _rows(panel: Panel, covariates: list[str]) -> tuple[np.ndarray, int]:
    """How many rows each series brings to a group, and how many more all of them share."""
    own, shared = np.ones(panel.series, int), 0
    for name in covariates:
        values = (panel.future | panel.past)[name]
        is_shared = name not in panel.categorical and not varies(values.T).any()
        if is_shared:
            shared += int(varies(values).any())
        else:
            own += varies(values)
    return own, shared


def _groups(tokens: np.ndarray, own_rows: np.ndarray, shared_rows: int) -> list[np.ndarray]:
    """Neighbours by id, which are often related, among series of a like length, since the longest sets the cost."""
    groups: list[list[int]] = []
    rows = width = 0
    for series in np.argsort(np.log2(tokens).astype(int), kind="stable"):
        rows, width = rows + own_rows[series], max(width, tokens[series])
        if not groups or rows > _GROUP_ROWS or rows * width > GROUP_TOKENS:
            groups.append([])
            rows, width = shared_rows + own_rows[series], tokens[series]
        groups[-1].append(series)
    return [np.sort(group) for group in groups]


def row_tokens(periods: np.ndarray | int, reach: int) -> np.ndarray:
    """The patches of one row's history and future, and the token between them."""
    return (np.ceil(periods / PATCH) + 1 + np.ceil(reach / PATCH)).astype(int)


def choose_budget(panel: Panel, problem: Problem, context: int | None = None, together: bool = True) -> ChronosBudget:
    """`context` overrides the choice. Series are grouped only if the panel has all of the pipeline's."""
    covariates = _closest_covariates(panel)
    own_rows, shared_rows = _rows(panel, covariates)
    seen = ~np.isnan(panel.target)
    lengths = np.where(seen.any(axis=1), panel.length - seen.argmax(axis=1), 0)

    def tokens_each(periods: int) -> np.ndarray:
        return row_tokens(lengths.clip(max=periods), problem.reach)

    if context is None:
        least = least_context(problem)
        longer = range(_FULL_CONTEXT, least, -PATCH) if problem.all_series else ()
        context = next((periods for periods in longer if tokens_each(periods) @ own_rows <= _FORECAST_TOKENS), least)
    tokens = tokens_each(context)
    if together and problem.all_series:
        groups = _groups(tokens, own_rows, shared_rows)
    else:
        groups = list(np.arange(panel.series)[:, None])
    total = sum(int(tokens[rows].max() * (own_rows[rows].sum() + shared_rows)) for rows in groups)
    return ChronosBudget(context, covariates, groups, total)
