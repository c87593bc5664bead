"""What the plan for the monotone columns does to a forecast that was made without it."""

from dataclasses import dataclass, replace

import numpy as np

from forecasting.models.contract import Forecast
from forecasting.models.effects.adjustment import Adjustment
from forecasting.panel.panel import Panel


@dataclass(frozen=True)
class PlanEffect:
    """A value under the plan is the one without it times `factor`, plus `shift`. Both are (series, reach)."""

    factor: np.ndarray
    shift: np.ndarray

    def applied(self, values: np.ndarray) -> np.ndarray:
        """To `values` (series, horizon, ...). A factor would push a negative value the wrong way, so that stays."""
        steps = (slice(None), slice(-values.shape[1], None), *[None] * (values.ndim - 2))
        factor = self.factor[steps]
        return np.asarray(np.where((values > 0) | (factor == 0), values * factor, values) + self.shift[steps])

    def put_into(self, forecast: Forecast, floors: np.ndarray, high: float | None, rounded: np.ndarray) -> Forecast:
        """Within the `floors` (series,) and `high`, with whole quantiles where `rounded`. A closed step stays zero.

        Each of these operations keeps the order of any two values, and none depends on the plan.
        """
        closed = ((forecast.mean == 0) & ~forecast.quantiles.any(axis=2))[..., None]

        def bounded(values: np.ndarray) -> np.ndarray:
            return np.where(closed, 0, values.clip(floors[:, None, None], high))

        mean = bounded(self.applied(forecast.mean[..., None]))[..., 0]
        planned = forecast.moved(mean, lambda quantiles: bounded(self.applied(quantiles)))
        spread = None if forecast.spread is None else forecast.spread * self.factor[:, -mean.shape[1] :]
        quantiles = np.where(rounded[:, None, None], bounded(planned.quantiles.round()), planned.quantiles)
        return replace(planned, quantiles=quantiles, spread=spread)

    def after(self, dates: Adjustment, known: Panel) -> Adjustment:
        """For a backtest: puts back the effects of `dates` and then this one, into forecasts that follow `known`."""
        factor, shift = dates.ahead(known)
        periods, deviation = np.arange(known.length, len(known.times)), None
        if dates.deviation is not None:
            deviation = replace(dates, shift=dates.deviation).ahead(known)[1] * self.factor
        return Adjustment(periods, factor * self.factor, shift * self.factor + self.shift, deviation)
