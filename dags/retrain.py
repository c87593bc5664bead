"""The Airflow DAG `<name>_retrain` of each pipeline file: backtest, fit, register, and promote if it wins."""

from typing import Any

from airflow.sdk import AssetOrTimeSchedule

from forecasting.pipeline import Pipeline
from forecasting.scheduling.dag_setup import asset, pipeline_dag, pipelines, timetable
from forecasting.scheduling.preparation import AFTER_SHARDS, preparation, run_dataset
from forecasting.scheduling.task import ON_GPU, emit_champion, hand_on, handed, note_on_run, started_run, step


@step(trigger_rule=AFTER_SHARDS)
def validate() -> list[str]:
    """Judge the data with Great Expectations, then fix the contest's sample, cutoffs and candidates."""
    from forecasting.steps import backtest, validate

    run, dataset = started_run(), run_dataset()
    validate.validate(run, dataset)
    return hand_on(backtest.open_contest(run, dataset)).candidates


@step(**ON_GPU, retries=1, map_index_template="{{ task.op_kwargs.name }}")
def backtest_candidate(name: str) -> None:
    """Backtest one candidate. If it is lost, the others are compared without it."""
    from forecasting.steps import backtest

    backtest.backtest_candidate(started_run(), handed(backtest.Contest, "validate"), name)


@step(**ON_GPU, trigger_rule="all_done_min_one_success")
def train() -> None:
    """Choose the winner, fit it on all the data, and register it. A backfill registers nothing."""
    from forecasting.steps import backtest, register, train

    run, contest = started_run(), handed(backtest.Contest, "validate")
    training = hand_on(train.train(run, contest))
    if run.live:
        hand_on(register.register(run, contest, training))


@step()
def promote() -> None:
    """Give the new version the alias, with a person's approval if the pipeline asks for it. Record the decision."""
    from airflow.sdk.exceptions import AirflowSkipException

    from forecasting.scheduling.asking import ask_for_approval
    from forecasting.services.mlflow.model_versions import Version
    from forecasting.steps import backtest, promote, train

    run, contest = started_run(), handed(backtest.Contest, "validate")
    if not run.live:
        raise AirflowSkipException("A later forecast or champion exists, so this backfill promotes nothing.")
    training, version = handed(train.Training, "train"), handed(Version, "train")
    answer = ask_for_approval(run, contest, training, version)
    event = hand_on(promote.promote(run, contest, training, version, answer))
    if answer or not event.made_champion:
        note_on_run(event.sentence)
    emit_champion(event)


def _schedule(pipeline: Pipeline) -> Any:
    decay, cron = asset(pipeline.name, "decay"), pipeline.schedule.retrain
    return AssetOrTimeSchedule(assets=decay, timetable=timetable(pipeline, cron)) if cron else decay


for pipeline in pipelines():
    with pipeline_dag(
        pipeline,
        "retrain",
        "Backtest the candidates, and promote the winner if it beats the champion",
        _schedule(pipeline),
        ("as_of", "preset", "models", "accept", "release"),
    ):
        _, cleaned = preparation()
        candidates = cleaned >> validate()
        # With `validate` among its upstreams, `train` runs whichever candidates fail, but not if the data is refused.
        trained = [candidates, backtest_candidate.expand(name=candidates)] >> train()
        trained >> promote.override(outlets=[asset(pipeline.name, "champion")])()
