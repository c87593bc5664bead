"""One candidate's forecasts from every cutoff."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from forecasting.data.panel import Panel
from forecasting.errors import ForecastingError
from forecasting.evaluation.plan import Plan
from forecasting.models.contract import Candidate
from forecasting.models.model import Model, visible
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class Trial:
    model: Model
    """As last fitted; the final fit goes on from it."""
    quantiles: np.ndarray
    """(series, cutoffs, horizon, LEVELS), before calibration."""
    failed: np.ndarray
    """(series, cutoffs): a fallback served."""

    @property
    def candidate(self) -> Candidate:
        return self.model.candidate

    def save(self, folder: Path) -> None:
        self.model.save(folder)
        save_file({"quantiles": self.quantiles, "failed": self.failed}, folder / "folds.safetensors")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Model.load(folder), **load_file(folder / "folds.safetensors"))


def backtest(candidate: Candidate, panel: Panel, pipeline: Pipeline, plan: Plan, device: str) -> Trial:
    """Fit before the first cutoff, or with `backtest.refit` before each. Raises if the candidate fails."""
    model, folds, failures = None, [], []
    for cutoff in plan.cutoffs:
        known = visible(panel, cutoff, plan.problem)
        if model is None or pipeline.backtest.refit:
            model = Model.fit(candidate, known, plan.problem, device)
        quantiles, failed = model.predict(known, device)
        folds.append(quantiles[:, pipeline.gap :])
        failures.append(failed)
    if model is None or np.all(failures):
        raise ForecastingError(f"{candidate.name} gave no finite forecast for any series.")
    return Trial(model, np.stack(folds, axis=1), np.stack(failures, axis=1))
