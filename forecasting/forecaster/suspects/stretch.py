"""A run of suspect values in one column of one series."""

from typing import NamedTuple

import numpy as np

from forecasting.panel.panel import Panel

ENOUGH_HISTORY = 12
"""Earlier values other than zero that a column needs before a new one can be suspect."""


class Stretch(NamedTuple):
    row: int
    column: str
    """A covariate's name, or TARGET."""
    periods: np.ndarray
    """The positions of the suspect values, in order."""
    factor: float
    """How many times the usual values they are."""

    def start(self, panel: Panel) -> str:
        """The first period, in the form in which accepted periods are stored."""
        return str(panel.times[self.periods[0]])
