"""Record a training in MLflow, and fetch registered models back."""

import json
import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from forecasting.config.key_effects import task_of
from forecasting.errors import ForecastingError, Unavailable
from forecasting.forecaster.incumbent_comparison import IncumbentComparison
from forecasting.services.mlflow.model_versions import Provenance, Version
from forecasting.services.mlflow.registry import Registry
from forecasting.services.pyfunc import MODEL_FOLDER, save_pyfunc
from forecasting.services.store.working_files import reading_folder
from forecasting.state.run import Run
from forecasting.steps.backtest import Attempt, Contest
from forecasting.steps.train import Training

if TYPE_CHECKING:
    from forecasting.forecaster.forecaster import Forecaster

log = logging.getLogger(__name__)


def _log_incumbent(
    registry: Registry, parent: str, name: str, comparison: IncumbentComparison, shared: dict[str, str]
) -> None:
    """Its scores are on other points than the candidates', so the winner's on those same points stand beside them."""
    winners = {f"winner_{score}": value for score, value in comparison.winner_scores.items()}
    counts = comparison.model_dump(include={"points", "all_points", "series", "gain", "gain_margin"})
    registry.log_run(
        name,
        parent=parent,
        parameters=shared | {"family": "incumbent", "metric": comparison.metric, "winner": comparison.winner},
        metrics=comparison.scores | winners | counts,
        note=" ".join((comparison.verdict, *comparison.notes)).strip(),
    )


def _log_runs(registry: Registry, run: Run, contest: Contest, training: Training) -> str:
    """A run for the retrain, with a child per candidate and per incumbent."""
    board = training.leaderboard
    shared = {"snapshot": training.snapshot, "as_of": training.as_of.isoformat(), "metric": board.metric}
    if board.weight:
        shared["weight"] = board.weight
    parent = registry.log_run(
        training.id,
        parameters=shared
        | {
            "winner": board.decision.winner,
            "weights": json.dumps(training.weights),
            "preset": run.pipeline.preset,
            "horizon": run.pipeline.horizon,
            "frequency": contest.frequency,
            "device": training.device,
        },
        metrics=board.scores[board.decision.winner],
    )
    for name, comparison in board.incumbents.items():
        _log_incumbent(registry, parent, name, comparison, shared)
    candidates = {candidate.name: candidate for candidate in contest.plan.candidates}
    for name in dict.fromkeys([*board.scores, *candidates]):
        attempt = board.attempts.get(name, Attempt(device=training.device))
        candidate = candidates.get(name)
        settings = {"family": candidate.family, **candidate.parameters} if candidate else {"family": "ensemble"}
        if attempt.tuning:
            settings |= attempt.tuning.chosen | {"tuning": attempt.tuning.summary}
        registry.log_run(
            name,
            parent=parent,
            parameters=settings | shared | {"device": attempt.device},
            metrics=board.scores.get(name, {}) | {"seconds": attempt.seconds},
            note=attempt.problem or "",
            failed=bool(attempt.problem),
        )
    return parent


def register(run: Run, contest: Contest, training: Training) -> Version:
    """Make the training's model a version, once."""
    registry = Registry(run.pipeline.name)
    if version := registry.version_of(training.id):
        return version
    provenance = Provenance(
        training=training.id,
        as_of=training.as_of,
        snapshot=training.snapshot,
        recipe=training.recipe,
        task=task_of(run.pipeline, contest.frequency),
        text_columns=contest.dataset.data_schema.text_columns,
    )
    mlflow_run = _log_runs(registry, run, contest, training)
    with reading_folder(run.store, run.keys.work(training.id).model) as folder:
        save_pyfunc(folder / MODEL_FOLDER, run.pipeline, folder / "pyfunc")
        version = registry.register(mlflow_run, folder / "pyfunc", provenance)
    log.info("Registered version %d", version.number)
    return version


def load_version(registry: Registry, version: Version, device: str) -> "Forecaster":
    """A registered model, ready to predict."""
    from forecasting.forecaster.forecaster import Forecaster

    with TemporaryDirectory() as scratch:
        try:
            return Forecaster.load(registry.download(version, Path(scratch)), device)
        except Unavailable:
            raise
        except ForecastingError as error:
            raise ForecastingError(
                f"Version {version.number} of '{registry.name}' cannot be loaded. {error} "
                "Replace it with `forecasting retrain`, or go back with `forecasting rollback`."
            ) from None
