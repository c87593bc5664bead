"""The steps from validated data to a published forecast, in turn. The forecast DAG runs the same ones as tasks."""

from typing import NamedTuple

from forecasting.services.published import Manifest
from forecasting.steps.ingest import Dataset
from forecasting.steps.monitor import monitor
from forecasting.steps.overview import Accuracy
from forecasting.steps.predict import choose_model, predict_shard
from forecasting.steps.publish import publish
from forecasting.steps.retrain import Track, untracked
from forecasting.steps.run import Run
from forecasting.steps.verdict import Validation


class Forecasted(NamedTuple):
    manifest: Manifest
    accuracy: Accuracy | None


def forecast(run: Run, dataset: Dataset, validation: Validation, track: Track = untracked) -> Forecasted:
    """Predict with the champion, check, publish, and score earlier forecasts."""
    serving = choose_model(run, dataset, track)
    for shard in track(range(dataset.shards), "Predicting"):
        predict_shard(run, serving, shard)
    manifest = publish(run, serving, validation.stale)
    return Forecasted(manifest, monitor(run, serving, manifest))
