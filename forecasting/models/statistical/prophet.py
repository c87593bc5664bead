"""One Prophet per series, with the numeric future covariates as regressors."""

import logging

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from forecasting.cores import usable_cores
from forecasting.models.contract import LEVELS, Problem, State
from forecasting.models.parameters import ProphetParameters
from forecasting.panel.panel import Panel


def _one_series(rows: pd.DataFrame, reach: int, parameters: ProphetParameters) -> np.ndarray:
    """Prophet's path plus the quantiles of its residuals; its own sampled intervals are slow and unseeded."""
    for noisy in ("cmdstanpy", "prophet", "prophet.plot"):
        logging.getLogger(noisy).disabled = True
    from prophet import Prophet

    model = Prophet(uncertainty_samples=0, **parameters.model_dump())
    for column in rows.columns.drop(["ds", "y"]):
        model.add_regressor(column)
    try:
        path = model.fit(rows[:-reach]).predict(rows)["yhat"].to_numpy()
    except (ValueError, RuntimeError):
        return np.full((reach, len(LEVELS)), np.nan)
    return path[-reach:, None] + np.nanquantile(rows["y"] - path, LEVELS)


def predict(state: State, panel: Panel, problem: Problem, parameters: ProphetParameters, device: str) -> np.ndarray:
    # The hour that a clock change repeats stays in order as a moment after its first passing.
    times = np.maximum.accumulate(panel.times.tz_localize(None).to_numpy()) + np.arange(len(panel.times)).astype(
        "m8[us]"
    )
    regressors = [values for name, values in panel.future.items() if name not in panel.categorical]

    def rows(series: int) -> pd.DataFrame:
        known = pd.DataFrame({f"x{n}": values[series] for n, values in enumerate(regressors)}, range(len(times)))
        return known.ffill().bfill().fillna(0).assign(ds=times, y=pd.Series(panel.target[series]))

    # Stan runs in a process of its own, so threads use all cores.
    jobs = (delayed(_one_series)(rows(series), problem.reach, parameters) for series in range(panel.series))
    return np.stack(Parallel(n_jobs=usable_cores(), prefer="threads")(jobs))
