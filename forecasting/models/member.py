"""A fitted candidate of any family: its forecasts are complete, finite and ordered."""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from forecasting.errors import ForecastingError
from forecasting.models.candidates import missing_extra, parameters_of
from forecasting.models.contract import LEVELS, Candidate, Problem, State
from forecasting.models.effects.adjustment import NO_ADJUSTMENT, Adjustment
from forecasting.models.families import BASELINE, find_family
from forecasting.models.newcomers import fit_newcomers, predict_newcomers
from forecasting.models.preparation.closure_flags import ClosureFlags
from forecasting.models.preparation.prepared import Prepared, same_windows
from forecasting.models.statistical import seasonal_naive
from forecasting.panel.panel import Panel
from forecasting.records import Record

CUDA_EFFORT = 4
"""Training budgets are this many times as large on a GPU."""


class _Description(Record):
    format_version: Literal[1, 2] = 2
    candidate: Candidate
    problem: Problem
    defaults: dict[str, Any] = {}


def visible(panel: Panel, cutoff: int, problem: Problem, adjustment: Adjustment = NO_ADJUSTMENT) -> Panel:
    """What models are shown after `cutoff` periods. The `adjustment` must be put back into their forecasts."""
    known = adjustment.take_out(panel.known_at(cutoff))
    if not problem.outliers:
        return known
    from forecasting.models.features.outliers import without_outliers

    return without_outliers(known, problem)


def fallback_quantiles(panel: Panel, problem: Problem) -> np.ndarray:
    """(series, reach, LEVELS): seasonal naive, which stands in where a model fails."""
    return np.sort(np.nan_to_num(seasonal_naive.predict({}, panel, problem, None, "cpu")), axis=-1)


def _family(candidate: Candidate) -> ModuleType:
    if advice := missing_extra(candidate.family):
        raise ForecastingError(advice)
    return import_module(find_family(candidate.family).module)


def _prepared(candidate: Candidate, panel: Panel, problem: Problem) -> Prepared:
    """The baseline repeats the history as it is."""
    return Prepared(panel, problem) if candidate.family == BASELINE else Prepared.of(panel, problem)


@dataclass(frozen=True)
class Member:
    candidate: Candidate
    problem: Problem
    state: State
    defaults: dict[str, Any] = field(default_factory=dict)
    """The parameters that the candidate leaves unset, as they were at the fit. Empty in format 1."""

    @property
    def parameters(self) -> Any:
        """As at the fit, even where the family's defaults have changed since."""
        kind = find_family(self.candidate.family).parameters
        defaults = {key: value for key, value in self.defaults.items() if key in kind.model_fields}
        return kind.model_validate(defaults | self.candidate.parameters)

    @property
    def packages(self) -> tuple[str, ...]:
        """Those that its numbers depend on, beyond our own dependencies."""
        return (*find_family(self.candidate.family).packages, *self.parameters.packages())

    @classmethod
    def fit(cls, candidate: Candidate, panel: Panel, problem: Problem, device: str, start: Self | None = None) -> Self:
        """Learn from all of `panel`, going on from `start` where the family can."""
        state: State = {}
        parameters, closures = parameters_of(candidate), ClosureFlags.learn(panel)
        panel = closures.apply(panel)[0]
        if fit := getattr(_family(candidate), "fit", None):
            effort = problem.effort * (CUDA_EFFORT if device == "cuda" else 1)
            prepared = _prepared(candidate, panel, problem)
            budgeted = prepared.problem.model_copy(update={"effort": effort})
            earlier = start.state if start and same_windows(start.problem, problem) else None
            state = fit(prepared.panel, budgeted, parameters, device, earlier)
        defaults = parameters.model_dump(mode="json", exclude=parameters.model_fields_set)
        return cls(
            candidate, problem, state | closures.to_state() | fit_newcomers(panel, problem, parameters), defaults
        )

    def predict(self, panel: Panel, device: str) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles (series, reach, LEVELS), and the series for which seasonal naive had to stand in."""
        quantiles = np.empty((panel.series, self.problem.reach, len(LEVELS)))
        panel, closed = ClosureFlags.from_state(self.state).apply(panel)
        if (new := np.isnan(panel.target).all(axis=1)).any():
            quantiles[new] = predict_newcomers(self.state, panel.select(np.flatnonzero(new)), self.problem)
        if not new.all():
            seen = panel.select(np.flatnonzero(~new)) if new.any() else panel
            prepared = _prepared(self.candidate, seen, self.problem)
            found = _family(self.candidate).predict(
                self.state, prepared.panel, prepared.problem, self.parameters, device
            )
            if np.shape(found) != (shape := (seen.series, *quantiles.shape[1:])):
                raise ForecastingError(
                    f"{self.candidate.family} gave quantiles of the shape {np.shape(found)}. "
                    f"Its `predict` must give (series, reach, levels), here {shape}."
                )
            quantiles[~new] = prepared.restore(np.asarray(found, float))
        failed = np.asarray(~np.isfinite(quantiles).all(axis=(1, 2)))
        if failed.any():
            quantiles[failed] = fallback_quantiles(panel.select(np.flatnonzero(failed)), self.problem)
        quantiles[closed] = 0
        quantiles.sort(axis=-1)
        return quantiles, failed

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        description = _Description(candidate=self.candidate, problem=self.problem, defaults=self.defaults)
        (folder / "model.json").write_text(description.model_dump_json(indent=1))
        arrays = {name: np.ascontiguousarray(array) for name, array in self.state.items()}
        save_file(arrays, folder / "state.safetensors")

    @classmethod
    def load(cls, folder: Path) -> Self:
        description = _Description.model_validate_json((folder / "model.json").read_bytes())
        state = load_file(folder / "state.safetensors")
        return cls(description.candidate, description.problem, state, description.defaults)
