"""A recipe fitted on all the data: what is registered, loaded and asked for forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from forecasting.data.panel import Panel
from forecasting.evaluation.backtest import Trial
from forecasting.evaluation.calibration import Calibration
from forecasting.evaluation.ensemble import blend
from forecasting.evaluation.leaderboard import Entry
from forecasting.evaluation.output import Output
from forecasting.evaluation.plan import Plan, Recipe
from forecasting.models.contract import LEVELS, Forecast
from forecasting.models.model import Model, visible
from forecasting.pipeline import Pipeline
from forecasting.records import Stored

_CELLS = 4_000_000


class Blend(Stored):
    """How the members' quantiles become a forecast."""

    recipe: Recipe
    weights: dict[str, float]
    calibration: Calibration
    output: Output


@dataclass(frozen=True)
class Forecaster:
    blend: Blend
    models: tuple[Model, ...]
    """The members that have weight, in the order of the weights."""
    device: str

    @property
    def recipe(self) -> Recipe:
        return self.blend.recipe

    def predict(self, panel: Panel) -> Forecast:
        """From the panel's origin. A series' forecast does not depend on the other series in the panel."""
        problem = self.models[0].problem
        known = visible(panel, panel.length, problem)
        count = max(1, min(panel.series, -(-panel.series * problem.reach * len(LEVELS) // _CELLS)))
        parts = [self._predict(known.select(rows)) for rows in np.array_split(np.arange(panel.series), count)]
        return Forecast(*map(np.concatenate, zip(*((p.mean, p.quantiles, p.failed) for p in parts), strict=True)))

    def _predict(self, known: Panel) -> Forecast:
        output = self.blend.output
        members, failures = zip(*(model.predict(known, self.device) for model in self.models), strict=True)
        quantiles = blend(members, list(self.blend.weights.values()))[:, output.gap :]
        return self.blend.calibration.apply(quantiles, np.any(failures, axis=0), output.floors(known), output)[0]

    def save(self, folder: Path) -> None:
        for position, model in enumerate(self.models):
            model.save(folder / f"member{position}")
        (folder / "forecaster.json").write_text(self.blend.model_dump_json(indent=1))

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        stored = Blend.model_validate_json((folder / "forecaster.json").read_bytes())
        return cls(stored, tuple(Model.load(folder / f"member{n}") for n in range(len(stored.weights))), device)


def fit(entry: Entry, trials: Sequence[Trial], panel: Panel, pipeline: Pipeline, plan: Plan, device: str) -> Forecaster:
    """Fit the members that have weight on the whole history, each going on from its trial."""
    known = visible(panel, panel.length, plan.problem)
    starts = {trial.candidate.name: trial.model for trial in trials}
    models = tuple(
        Model.fit(starts[name].candidate, known, plan.problem, device, starts[name]) for name in entry.weights
    )
    output = Output.of(pipeline, plan.problem)
    stored = Blend(recipe=entry.recipe, weights=entry.weights, calibration=entry.calibration, output=output)
    return Forecaster(stored, models, device)
