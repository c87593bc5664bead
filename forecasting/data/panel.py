"""Series on one regular calendar: what every model reads."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Panel:
    """Series in the order of their ids, on shared periods. NaN is missing; there is no infinity.

    The history has `length` periods and ends at the origin. `times` and the future covariates go
    on for the pipeline's `reach` beyond it.
    """

    ids: pd.DataFrame
    """(series, id columns), as text. One row and no column for a single series."""
    times: pd.DatetimeIndex
    """(length + reach,), labelled as the user labels them, in the pipeline's zone if it has one."""
    frequency: str
    target: np.ndarray
    """(series, length), float64."""
    static: pd.DataFrame
    """(series, static columns), float64 or text."""
    future: dict[str, np.ndarray] = field(default_factory=dict)
    """Each (series, length + reach), float64. Public holidays are one of these."""
    past: dict[str, np.ndarray] = field(default_factory=dict)
    """Each (series, length), float64."""
    categorical: frozenset[str] = frozenset()
    """The future and past covariates whose numbers are codes for text. A text has the same code in every panel."""

    @property
    def series(self) -> int:
        return self.target.shape[0]

    @property
    def length(self) -> int:
        return self.target.shape[1]

    @property
    def origin(self) -> pd.Timestamp:
        return self.times[self.length - 1]

    def known_at(self, cutoff: int) -> Self:
        """What a model may see after `cutoff` periods: the values known then, with gaps filled as declared."""
        end = cutoff + len(self.times) - self.length
        return replace(
            self,
            times=self.times[:end],
            target=self.target[:, :cutoff],
            future={name: values[:, :end] for name, values in self.future.items()},
            past={name: values[:, :cutoff] for name, values in self.past.items()},
        )

    def select(self, rows: np.ndarray) -> Self:
        """The series at the positions `rows`."""
        return replace(
            self,
            ids=self.ids.iloc[rows].reset_index(drop=True),
            static=self.static.iloc[rows].reset_index(drop=True),
            target=self.target[rows],
            future={name: values[rows] for name, values in self.future.items()},
            past={name: values[rows] for name, values in self.past.items()},
        )
