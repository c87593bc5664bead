"""What every model is given and what it returns. Cheap to import."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from forecasting.config.tune import CandidateTune
from forecasting.records import Record

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""The quantile levels that every model predicts. A pipeline's own are interpolated from them."""
MEDIAN = LEVELS.index(0.5)
FINE_LEVELS = (0.001, *LEVELS, 0.999)
"""The levels of a whole distribution. No sample path goes beyond the outermost."""

State = dict[str, np.ndarray]
"""All that a model has learned."""


class Candidate(Record):
    """A family with its parameters, under a name. Holds nothing learned from data."""

    name: str
    family: str
    parameters: dict[str, Any] = {}
    tune: CandidateTune | None = None
    """The search that each retrain makes for further parameters."""


class Starts(Record):
    """How series that had been zero so far began to sell."""

    chance: float
    """In each period."""
    first_sale: float
    later_mean: float


class Problem(Record):
    """What the models are asked, with the choices made from the data.

    It is stored with each model, under these names. A new field needs a default under which older models
    behave as they did. A field that is dropped is ignored on loading.
    """

    reach: int
    """Periods to predict, the gap included."""
    season: int = 1
    """The short cycle, such as the week in daily data; 1 for none."""
    long_seasons: tuple[int, ...] = ()
    removed_season: float | None = None
    """A season that is taken out of every series and hidden from the models, since a backtest cannot teach it."""
    dominant_season: float | None = None
    """A long season that is taken out of only those series which consist of little else."""
    smooth_season: float | None = None
    """A long season that ETS, Theta and ARIMA take out."""
    longest_own_season: int = 0
    """Each series is searched for a season of its own up to this length, which is then taken out."""
    accident_block: int = 0
    """Accidents are sought in blocks of this many periods, and hidden from the models. 0 for never."""
    calendar: tuple[str, ...] = ()
    """The cycles of the calendar that models are shown: day, week, month, year."""
    context: int = 16
    """How many periods before the origin a window holds."""
    log_offset: float | None = None
    """If set, window models learn log(1 + target / log_offset)."""
    keeps_signs: bool = False
    """Negative series are made positive for that logarithm, where they would else count as zero."""
    nonnegative: bool = False
    whole: bool = False
    """The target is a count."""
    dormant_scale: float = 0.0
    """In intermittent data, the scale of a series that has been zero so far, and may yet start."""
    starts: Starts | None = None
    limited: bool = False
    """Tails are held to what each series could do, and intervals to a least width."""
    classical: float = 1.0
    """The weight of each of ETS, Theta and ARIMA before any backtest, where XGBoost has 1."""
    sums: bool = False
    """The members are weighed for the nodes of a hierarchy."""
    outliers: bool = False
    scaled: bool = True
    """The metric weighs all series alike, whatever their size."""
    all_series: bool = False
    """Models are fitted on all of the pipeline's series, and not on a sample of them."""
    effort: float = 1.0
    """Multiplies the default training budgets."""
    targets: dict[str, bool] = Field({}, exclude_if=lambda targets: not targets)
    """Each of several targets, and whether it is `nonnegative` by itself. Empty for a single one."""


@dataclass(frozen=True)
class Forecast:
    """Finite float64 values for each step after the gap. Quantiles never cross."""

    mean: np.ndarray
    """(series, horizon)."""
    quantiles: np.ndarray
    """(series, horizon, the pipeline's quantiles)."""
    failed: np.ndarray
    """(series,): a fallback served the series."""
    spread: np.ndarray | None = None
    """(series, horizon): the expected absolute error of the median, whichever quantiles the pipeline asks for."""
    distribution: np.ndarray | None = None
    """(series, horizon, FINE_LEVELS): what sample paths are drawn from. Kept only where they are wanted."""

    def select(self, rows: np.ndarray) -> "Forecast":
        return Forecast(**{name: values[rows] for name, values in vars(self).items() if values is not None})

    def replaced(self, chosen: np.ndarray, others: "Forecast") -> "Forecast":
        """With `others` in place of the series that are `chosen` (series,)."""
        positions = np.where(chosen, len(chosen) + chosen.cumsum() - 1, np.arange(len(chosen)))
        return Forecast.concat([self, others]).select(positions)

    def moved(self, mean: np.ndarray, move: Callable[[np.ndarray], np.ndarray]) -> "Forecast":
        """With another mean, and with `move` applied to both sets of quantiles, each (series, horizon, levels)."""
        distribution = None if self.distribution is None else move(self.distribution)
        return replace(self, mean=mean, quantiles=move(self.quantiles), distribution=distribution)

    @staticmethod
    def concat(parts: Sequence["Forecast"]) -> "Forecast":
        names = [name for name in vars(parts[0]) if all(getattr(part, name) is not None for part in parts)]
        return Forecast(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def pack(content: bytes | bytearray) -> np.ndarray:
    """Bytes as an entry of a `State`; `tobytes` gives them back."""
    return np.frombuffer(content, np.uint8)
