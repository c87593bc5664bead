"""How the series of intermittent data begin to sell."""

import numpy as np

from forecasting.models.contract import Starts
from forecasting.panel.missing import mean_of

_ENOUGH_STARTS = 40
"""The chance is that of the latest starts, since it changes as the series that are still waiting become fewer."""
_LEAST_POOL = 0.75
"""The series still waiting count as at least this share of their recent number: the last few may never start."""


def find_starts(target: np.ndarray, reach: int) -> Starts | None:
    """From the series that were zero for a while before their first sale. None if there is no such series."""
    length, sold = target.shape[1], np.nan_to_num(target) != 0
    first_sale = np.where(sold.any(axis=1), sold.argmax(axis=1), length)
    periods = np.arange(length)
    waiting = (target == 0) & (periods < first_sale[:, None])
    started = waiting.any(axis=1) & (first_sale < length)
    if not started.any():
        return None
    rows = np.flatnonzero(started)
    ages = periods - first_sale[rows, None]
    first = float(target[rows, first_sale[rows]].mean())
    later = float(np.nan_to_num(mean_of(target[rows][(ages > 0) & (ages < reach)])))
    since = np.sort(first_sale[rows])[-_ENOUGH_STARTS] if len(rows) > _ENOUGH_STARTS else 0
    per_period = (first_sale[rows] >= since).sum() / (length - since)
    # Starts go on at their recent pace, though fewer series are left to make them.
    pool = max(waiting[:, -1].sum(), _LEAST_POOL * waiting[:, since:].sum(axis=0).mean())
    return Starts(chance=per_period / (per_period + pool), first_sale=first, later_mean=later)
