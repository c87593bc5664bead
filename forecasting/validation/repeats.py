"""New values that are copies of earlier ones: a stuck feed, or an old delivery under new dates."""

from typing import NamedTuple

import numpy as np

from forecasting.panel.panel import Panel
from forecasting.panel.timing import ONE_DAY, periods_in, probation, usual_cycle
from forecasting.validation.summary import quiet_runs

COPIED_SHARE = 0.9
"""A period is a copy if this share of the series with a value other than zero repeat it exactly."""
CHANCE = 1e-7
"""Copies are a fault if they are less likely than this, by how often each series has repeated itself before."""
_DAYS = 7
"""A copy is looked for one period back, and up to this many days back."""


class Copies(NamedTuple):
    periods: int
    lag: int
    excess: float
    """How unlikely it is, as a logarithm over that of CHANCE. Above 1, it is a fault."""


def find_repeat(sample: Panel) -> Copies:
    """The least likely run of copies that lasts up to the last period and is twice as long as any before."""
    day = periods_in(ONE_DAY, sample)
    lags = {1, usual_cycle(sample), *(day * days for days in range(1, _DAYS + 1))}
    repeats = [Copies(0, 1, 0.0)]
    for lag in sorted(lag for lag in lags if lag < sample.length / 2):
        now, then = sample.target[:, lag:], sample.target[:, :-lag]
        compared = ~np.isnan(now + then) & ((now != 0) | (then != 0))
        same = compared & (now == then)
        # Periods with nothing to compare, such as nights, neither add to a run nor end it.
        telling = np.flatnonzero(compared.any(axis=0))
        differs = same.sum(axis=0)[telling] < COPIED_SHARE * compared.sum(axis=0)[telling]
        if not differs.any() or differs[-1]:
            continue
        (run,), (longest,) = quiet_runs(differs[None])
        first = telling[-run]
        if run <= 2 * longest or first < now.shape[1] - 2 * probation(sample):
            continue
        # Series that repeat themselves do so in spells, so the recent rate counts if it is the higher.
        spans = (slice(0, first), slice(max(first - 2 * probation(sample), 0), first))
        overall = (same[:, spans[0]].sum(axis=1) + 1) / (compared[:, spans[0]].sum(axis=1) + 1)
        recent = same[:, spans[1]].sum(axis=1) / np.maximum(compared[:, spans[1]].sum(axis=1), 1)
        evidence = same[:, first:].sum(axis=1) @ np.log(np.maximum(overall, recent))
        repeats.append(Copies(int(run), lag, float(evidence / np.log(CHANCE))))
    return max(repeats, key=lambda repeat: repeat.excess)
