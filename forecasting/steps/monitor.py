"""Score published forecasts as their truths arrive, and call for a retrain on lasting decay."""

import logging
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.key_effects import task_of
from forecasting.errors import Unavailable
from forecasting.evaluation.live import cool_down, decay, live_scores, match
from forecasting.records import digest
from forecasting.services.mlflow.registry import Registry
from forecasting.services.store import to_json
from forecasting.services.store.working_files import read_table, write_table
from forecasting.services.webhook import announce
from forecasting.state.keys import id_in, stamp, unstamp
from forecasting.state.overview import Accuracy, read_accuracy
from forecasting.state.published import Manifest, is_latest
from forecasting.state.run import Run
from forecasting.steps.choose_model import Serving
from forecasting.steps.publish import joined
from forecasting.steps.record_health import record_success
from forecasting.steps.score_overrides import score_overrides

log = logging.getLogger(__name__)

_NEWEST = 16
_EARLIER = 16
"""The newest forecasts are all scored, and this many spread over the earlier ones."""


def _keep_for_scoring(run: Run, serving: Serving, origin: datetime, **labels: str) -> None:
    watched = joined(run, serving, "watched").assign(**labels)
    write_table(run.store, run.keys.watched(origin), pa.Table.from_pandas(watched))


def _earlier_forecasts(run: Run, since: datetime, origin: datetime) -> dict[datetime, pd.DataFrame]:
    """Watched rows by origin, oldest first. Those from before `since` will never be scored again, and go."""
    stored = run.store.entries(run.keys.folder("watched"))
    keys = {unstamp(id_in(entry.key)).replace(tzinfo=None): entry.key for entry in stored}
    for key in (key for moment, key in keys.items() if moment < since):
        run.store.delete(key)
    origins = [moment for moment in keys if since <= moment < origin]
    older, newest = origins[:-_NEWEST], origins[-_NEWEST:]
    spread = np.unique(np.linspace(0, len(older) - 1, min(len(older), _EARLIER)).astype(int))
    forecasts = {}
    for moment in [*(older[n] for n in spread), *newest]:
        try:
            forecasts[moment] = read_table(run.store, keys[moment]).to_pandas()
        except Unavailable as error:
            log.warning("One earlier forecast is not scored: %s", error)
    return forecasts


def _live_accuracy(run: Run, serving: Serving, manifest: Manifest) -> Accuracy | None:
    origin = manifest.origin.astimezone(UTC).replace(tzinfo=None) if manifest.origin.tzinfo else manifest.origin
    task = digest(task_of(run.pipeline, manifest.frequency))
    _keep_for_scoring(run, serving, origin, task=task, model=manifest.model.name, as_of=stamp(run.as_of))
    overrides = score_overrides(run, serving.dataset, manifest)
    actuals = joined(run, serving, "actuals")
    forecasts = _earlier_forecasts(run, actuals["time"].min(), origin)
    since = stamp(manifest.comparable_since) if manifest.comparable_since else ""
    forecasts = {
        moment: rows for moment, rows in forecasts.items() if ((rows["task"] == task) & (rows["as_of"] >= since)).any()
    }
    if not forecasts:
        return None
    rows = match(pd.concat(forecasts.values(), ignore_index=True), actuals, serving.dataset.period)
    if rows.empty:
        return None

    previous = read_accuracy(run.store, run.pipeline.name)
    called = previous.retrain_called if previous and stamp(previous.as_of) > since else None
    # Decay is judged on the forecasts of the serving recipe, through its routine refits. Once a call for a retrain
    # has led to a new version, only the forecasts made since the call count.
    answered = called and serving.version and serving.version.provenance.as_of >= called
    evidence = (rows["model"] == manifest.model.name) & (rows["as_of"] > (stamp(called) if called and answered else ""))
    ratio = decay(rows[evidence], list(forecasts), run.pipeline.quantiles)
    if ratio and (called is None or run.as_of - called >= cool_down(serving.dataset.period)):
        called = run.as_of
    accuracy = Accuracy(
        as_of=run.as_of,
        forecasts=len(forecasts),
        overall=live_scores(rows),
        by_step={step: live_scores(group) for step, group in rows.groupby("step")},
        decay=ratio,
        retrain_called=called,
        overrides=overrides,
    )
    run.store.write(run.keys.accuracy(run.as_of), to_json(accuracy))
    run.store.write(run.keys.last_accuracy, to_json(accuracy))
    Registry(run.pipeline.name).log_run("live accuracy", metrics=accuracy.overall.model_dump(), moment=run.as_of)
    if ratio and accuracy.calls_for_retrain:
        news = f"Live error has stayed at {ratio:.1f} times the backtest's. A retrain is due."
        log.warning("%s", news)
        announce(run.pipeline, "decay", news)
    return accuracy


def monitor(run: Run, serving: Serving, manifest: Manifest) -> Accuracy | None:
    """The live accuracy, or None for a forecast that only joined the history, and while no truth has arrived.

    This ends a forecast, and records its success. A rollback that could not use the present data has recorded that.
    """
    if not (run.live and is_latest(run.store, manifest)):
        return None
    accuracy = _live_accuracy(run, serving, manifest)
    if manifest.data_as_of is None:
        record_success(run, "forecast")
    return accuracy
