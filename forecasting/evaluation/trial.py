"""One candidate's forecasts from every cutoff."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from forecasting.errors import ForecastingError
from forecasting.evaluation.plan import Plan
from forecasting.models.contract import Candidate
from forecasting.models.effects.date_effects import DateEffects
from forecasting.models.member import Member, visible
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class Trial:
    member: Member
    """As last fitted; the final fit goes on from it."""
    quantiles: np.ndarray
    """(series, cutoffs, horizon, LEVELS), before calibration."""
    failed: np.ndarray
    """(series, cutoffs): a fallback served."""

    @property
    def candidate(self) -> Candidate:
        return self.member.candidate

    def save(self, folder: Path) -> None:
        self.member.save(folder)
        save_file({"quantiles": self.quantiles, "failed": self.failed}, folder / "folds.safetensors")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Member.load(folder), **load_file(folder / "folds.safetensors"))


def run_trial(candidate: Candidate, panel: Panel, pipeline: Pipeline, plan: Plan, device: str) -> Trial:
    """Fit before the first cutoff, or with `backtest.refit` before each. Raises if the candidate fails."""
    member, folds, failures = None, [], []
    adjustment = plan.effects.adjustment(panel.known_at(plan.cutoffs[0]), panel)
    for cutoff in plan.cutoffs:
        if member is not None and pipeline.backtest.refit:
            history = panel.known_at(cutoff)
            adjustment = DateEffects.learn(history).adjustment(history)
        known = visible(panel, cutoff, plan.problem, adjustment)
        if member is None or pipeline.backtest.refit:
            member = Member.fit(candidate, known, plan.problem, device)
        quantiles, failed = member.predict(known, device)
        folds.append(adjustment.put_back(quantiles, cutoff)[:, pipeline.gap :])
        failures.append(failed)
    if member is None or np.all(failures):
        raise ForecastingError(f"{candidate.name} gave no finite forecast for any series.")
    return Trial(member, np.stack(folds, axis=1), np.stack(failures, axis=1))
