"""Values that are not to be believed, such as four days in another unit, and a panel without them.

Each series is judged by its own history alone, so the result does not depend on the shards.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forecasting.forecaster.suspects.in_covariates import covariate_stretches
from forecasting.forecaster.suspects.in_target import target_stretches
from forecasting.forecaster.suspects.stretch import Stretch
from forecasting.panel.fills import REPORTED
from forecasting.panel.panel import TARGET, Panel


class Screened(NamedTuple):
    panel: Panel
    """Without the suspect values: they are masked in the target, and missing in covariates."""
    suspect: np.ndarray
    """(series,): whether it had any."""
    as_delivered: Panel


def find_stretches(panel: Panel) -> list[Stretch]:
    """The suspect stretches among the newest values of the target and of the covariates."""
    return [*target_stretches(panel), *covariate_stretches(panel)]


def screen(panel: Panel, trusted: Collection[str] = ()) -> Screened:
    """Take out the suspect stretches, but for those that start in a `trusted` period: a person has accepted them."""
    stretches = [stretch for stretch in find_stretches(panel) if stretch.start(panel) not in trusted]
    suspect = np.zeros(panel.series, bool)
    if not stretches:
        return Screened(panel, suspect, panel)
    columns = {TARGET: panel.target, **panel.future, **panel.past}
    columns |= {name: columns[name].copy() for name in {stretch.column for stretch in stretches}}
    masked = np.full(panel.target.shape, np.nan) if panel.masked is None else panel.masked.copy()
    presence = None if panel.presence is None else panel.presence.copy()
    for row, column, periods, _ in stretches:
        suspect[row] = True
        columns[column][row, periods] = np.nan
        if column == TARGET:
            masked[row, periods] = panel.target[row, periods]
            if presence is not None:
                presence[row, periods] = REPORTED  # As a masked value is, so that it does not turn into zero.
    future, past = ({name: columns[name] for name in role} for role in (panel.future, panel.past))
    sound = replace(panel, target=columns[TARGET], future=future, past=past, masked=masked, presence=presence)
    return Screened(sound, suspect, panel)
