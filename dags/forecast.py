"""The Airflow DAGs that publish, for each pipeline file: `<name>_forecast` and `<name>_rollback`."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import get_current_context

from forecasting.pipeline import Pipeline
from forecasting.scheduling.dag_setup import asset, pipeline_dag, pipelines, timetable
from forecasting.scheduling.preparation import AFTER_SHARDS, preparation, run_dataset
from forecasting.scheduling.task import (
    ON_GPU,
    emit,
    emit_champion,
    hand_on,
    handed,
    note_on_run,
    spread,
    start_run,
    started_run,
    step,
)
from forecasting.serving.outputs import reconciles

if TYPE_CHECKING:
    from forecasting.steps.predict import Predictor


def predictor() -> "Predictor":
    """That of the model which `choose_model` chose."""
    from forecasting.steps.choose_model import Serving
    from forecasting.steps.predict import Predictor

    return Predictor(started_run(), handed(Serving, "choose_model"))


@step()
def roll_back() -> None:
    """Return to an earlier champion, and pin it."""
    from forecasting.steps import promote

    event = hand_on(promote.roll_back(start_run(), get_current_context()["params"]["to"]))
    note_on_run(event.sentence)
    emit_champion(event)


@step(trigger_rule=AFTER_SHARDS)
def validate() -> None:
    """Judge the data with Great Expectations. In a rollback, `ingest` has done so."""
    from forecasting.state.verdict import Validation
    from forecasting.steps import validate

    run = started_run()
    hand_on(handed(Validation, "ingest") if run.rolls_back else validate.validate(run, run_dataset()))


@step(**ON_GPU)
def choose_model() -> list[int]:
    """Find the champion. Where no version fits this run, train one first."""
    from forecasting.steps import flows, predict

    run, dataset = started_run(), run_dataset()
    serving = hand_on(flows.choose_model(run, dataset))
    if serving.event:
        # Only a task that succeeds emits, so nothing that could fail follows a promotion.
        emit_champion(serving.event)
        return list(range(dataset.shards))
    return spread(dataset.shards, predict.Predictor(run, serving).predict_shard)


@step(**ON_GPU)
def draft_shard(shard: int) -> None:
    """Forecast one shard of a hierarchy, and add up its part of each upper node. Skipped for small data."""
    predictor().draft_shard(shard)


@step(**ON_GPU)
def reconcile() -> None:
    """Forecast the upper nodes, and solve for how far each series must move. Skipped for small data."""
    predictor().reconcile()


@step(**ON_GPU)
def predict_shard(shard: int) -> None:
    """Forecast one shard. Skipped for small data, which `choose_model` forecasts."""
    predictor().predict_shard(shard)


@step(trigger_rule=AFTER_SHARDS)
def publish() -> None:
    """Check the forecast with Great Expectations, and commit it. If the champion has changed, predict again first."""
    from forecasting.state import published, verdict
    from forecasting.steps import flows
    from forecasting.steps.choose_model import Serving

    run, chosen = started_run(), handed(Serving, "choose_model")
    serving, manifest = flows.publish_forecast(run, chosen, handed(verdict.Validation, "validate").stale)
    hand_on(serving)
    hand_on(manifest)
    if manifest.data_as_of:
        note_on_run(f"The forecast is from the last accepted data, that of {manifest.data_as_of:%Y-%m-%d %H:%M} UTC.")
    if run.backfill:
        return
    if not published.is_latest(run.store, manifest):
        note_on_run("A later forecast or champion came first, so this forecast only joins the history, as a backfill.")
    else:
        address = run.store.address(run.keys.published.manifest(manifest.run))
        emit("forecast", manifest=address, **manifest.model_dump(mode="json", include={"as_of", "rows", "stale"}))


@step()
def monitor() -> None:
    """Score earlier forecasts, and call for a retrain on lasting decay."""
    from forecasting.state.published import Manifest
    from forecasting.steps import monitor
    from forecasting.steps.choose_model import Serving

    accuracy = monitor.monitor(started_run(), handed(Serving, "publish"), handed(Manifest, "publish"))
    if accuracy and accuracy.calls_for_retrain:
        emit("decay", ratio=accuracy.decay)


def forecast(pipeline: Pipeline) -> Any:
    """Add the tasks from pulling to monitoring to the open DAG, and return the first."""
    name, (first, cleaned) = pipeline.name, preparation()
    validated = cleaned >> validate()
    shards = validated >> choose_model.override(outlets=[asset(name, "champion")])()
    predicted = predict_shard.expand(shard=shards)
    if reconciles(pipeline):
        draft_shard.expand(shard=shards) >> reconcile() >> predicted
    published = predicted >> publish.override(outlets=[asset(name, "forecast")])()
    published >> monitor.override(outlets=[asset(name, "decay")])()
    return first


for pipeline in pipelines():
    cron = pipeline.schedule.forecast
    with pipeline_dag(
        pipeline,
        "forecast",
        "Validate the data, forecast with the champion, and publish",
        timetable(pipeline, cron) if cron else None,
        ("as_of", "accept", "preset", "models"),
    ):
        forecast(pipeline)

    with pipeline_dag(
        pipeline,
        "rollback",
        "Return to an earlier champion, pin it, and publish its forecast",
        parameters=("to", "accept"),
    ):
        roll_back.override(outlets=[asset(pipeline.name, "champion")])() >> forecast(pipeline)
