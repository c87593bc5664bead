"""One candidate's forecasts from every cutoff."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from forecasting.errors import ForecastingError
from forecasting.evaluation.node_trial import forecast_nodes
from forecasting.evaluation.plan import Plan
from forecasting.models.contract import LEVELS, Candidate
from forecasting.models.effects.date_effects import DateEffects
from forecasting.models.member import Member, visible
from forecasting.models.search_space import Tuning
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.hierarchy.nodes import Nodes
from forecasting.planning.monotone.response_learning import learn_responses


@dataclass(frozen=True)
class Trial:
    member: Member
    """As last fitted; the final fit goes on from it."""
    quantiles: np.ndarray
    """(series, cutoffs, horizon, LEVELS), before calibration. NaN where the plan's sample left a forecast out."""
    failed: np.ndarray
    """(series, cutoffs): a fallback served, or there is no forecast."""
    tuning: Tuning | None = None
    nodes: dict[str, np.ndarray] = field(default_factory=dict)
    """With a hierarchy, the `quantiles` of its nodes, and whether they are `sound` (nodes, cutoffs, horizon)."""

    @property
    def candidate(self) -> Candidate:
        """As in the plan. The member's own has the values that a search chose."""
        return self.tuning.candidate if self.tuning else self.member.candidate

    @property
    def forecast_windows(self) -> np.ndarray:
        """(series, cutoffs): whether there is a forecast."""
        return np.asarray(~np.isnan(self.quantiles[:, :, 0, 0]))

    def of_nodes(self) -> "Trial":
        """The trial with the nodes of the hierarchy in the place of the series."""
        failed = np.asarray(~self.nodes["sound"].any(axis=2))
        return Trial(self.member, self.nodes["quantiles"], failed, self.tuning)

    def save(self, folder: Path) -> None:
        self.member.save(folder)
        save_file({"quantiles": self.quantiles, "failed": self.failed}, folder / "folds.safetensors")
        if self.nodes:
            save_file(self.nodes, folder / "nodes.safetensors")
        if self.tuning:
            (folder / "tuning.json").write_text(self.tuning.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = folder / "tuning.json"
        tuning = Tuning.model_validate_json(stored.read_bytes()) if stored.exists() else None
        nodes = load_file(path) if (path := folder / "nodes.safetensors").exists() else {}
        return cls(Member.load(folder), tuning=tuning, nodes=nodes, **load_file(folder / "folds.safetensors"))


def common_windows(trials: Sequence[Trial]) -> np.ndarray:
    """(series, cutoffs): whether every trial has a forecast."""
    return np.all([trial.forecast_windows for trial in trials], axis=0)


def run_trial(candidate: Candidate, panel: Panel, pipeline: Pipeline, plan: Plan, device: str) -> Trial:
    """Fit before the first cutoff, or with `backtest.refit` before each. Raises if the candidate fails."""
    member, shape = None, (panel.series, len(plan.cutoffs))
    quantiles, failed = np.empty((*shape, pipeline.horizon, len(LEVELS))), np.ones(shape, bool)
    nodes, of_nodes = Nodes.of(panel.labels, pipeline.hierarchy) if pipeline.hierarchy else None, []
    responses, first = plan.responses, plan.cutoffs[0]
    dates = plan.effects.adjustment(responses.separate(panel, first)[0].known_at(first), panel)
    for fold, cutoff in enumerate(plan.cutoffs):
        if refits := member is not None and pipeline.backtest.refit:
            responses = learn_responses(panel, cutoff, pipeline.monotone)
        unplanned, planned = responses.separate(panel, cutoff)
        if refits:
            history = unplanned.known_at(cutoff)
            dates = DateEffects.learn(history, plan.problem.targets).adjustment(history)
        known = visible(unplanned, cutoff, plan.problem, dates)
        adjustment = planned.after(dates, known) if planned else dates
        if member is None or pipeline.backtest.refit:
            member = Member.fit(candidate, known, plan.problem, device)
        rows = plan.rows_to_forecast(candidate, fold, panel.series)
        asked = known if len(rows) == panel.series else known.select(rows)
        found = np.full((panel.series, pipeline.reach, len(LEVELS)), np.nan)
        found[rows], failed[rows, fold] = member.predict(asked, device)
        quantiles[:, fold] = adjustment.put_back(found, cutoff)[:, pipeline.gap :]
        if nodes:
            of_nodes.append(forecast_nodes(member, nodes, panel, known, adjustment, device))
    if member is None or failed.all():
        raise ForecastingError(f"{candidate.name} gave no finite forecast for any series.")
    if not nodes:
        return Trial(member, quantiles, failed)
    stacked = (np.stack([each[:, pipeline.gap :] for each in part], 1) for part in zip(*of_nodes, strict=True))
    return Trial(member, quantiles, failed, nodes=dict(zip(("quantiles", "sound"), stacked, strict=True)))
