"""A step as a task: its run, the records that it hands on, and the events that it emits."""

import json
import logging
import os
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from airflow.sdk import get_current_context, task

from forecasting.records import Record
from forecasting.scheduling.dag_setup import Topic, asset
from forecasting.scheduling.failure import failing_clearly
from forecasting.scheduling.moments import chosen_moment, due_moment, form_was_left_open
from forecasting.scheduling.pipeline_folder import pipeline_name, pipeline_of
from forecasting.services.disk import removed_on_sigterm
from forecasting.wording import in_form_words, speaking_of_forms

if TYPE_CHECKING:
    from forecasting.state.champions import Event
    from forecasting.state.run import Run

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)

ON_GPU: dict[str, Any] = {"queue": "gpu", "pool": os.environ.get("FORECASTING_GPU_POOL") or None}
"""Where an executor has no queues, a pool of one slot keeps these tasks apart."""

_ADDRESSES = {"source", "join", "publish"}
"""May hold a secret, and everyone who sees a DAG sees its XComs."""


def step(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like Airflow's `task`, with our rules for failures. Of its outlets, only those that it emits get an event."""

    def decorate(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def run_step(*arguments: Any, **keywords: Any) -> Any:
            context = get_current_context()
            context["ti"].task.outlets = []
            with failing_clearly(context), speaking_of_forms(), removed_on_sigterm():
                return function(*arguments, **keywords)

        return task(multiple_outputs=False, show_return_value_in_logs=False, **options)(run_step)

    return decorate


def emit(topic: Topic, **facts: Any) -> None:
    """Update one of the pipeline's assets when this task succeeds."""
    context = get_current_context()
    updated = asset(pipeline_name(context["dag"].dag_id), topic)
    context["ti"].task.outlets.append(updated)
    context["outlet_events"][updated].extra = facts


def emit_champion(event: "Event | None") -> None:
    if event and event.made_champion:
        emit("champion", **event.model_dump(include={"outcome", "version", "model", "reason"}))


def note_on_run(text: str) -> None:
    """Log `text`, and add it to the note that Airflow shows on the DAG run."""
    context, text = get_current_context(), in_form_words(text)
    logger.warning("%s", text)
    note = context["dag_run"].note or ""
    if text not in note:
        context["ti"].update_dagrun_note(f"{note}\n\n{text}".strip())


def start_run() -> "Run":
    """Resolve the DAG run's request, and hand it on. A DAG that takes no `as_of` always acts on the present."""
    from forecasting.steps.start import start

    context = get_current_context()
    dag, dag_run = context["dag"], context["dag_run"]
    takes_as_of = "as_of" in dag.params
    chosen = chosen_moment(dag_run, dag.params) if takes_as_of else None
    due = due_moment(dag_run) if takes_as_of else dag_run.start_date
    asked = {name: context["params"][name] for name in dag.params if name != "to"}
    asked["trains_only"] = dag.dag_id.endswith("_retrain")
    asked["rolls_back"] = dag.dag_id.endswith("_rollback")
    run = start(pipeline_of(dag.dag_id), as_of=asked.pop("as_of", None) or chosen, due=due, in_airflow=True, **asked)
    if run.backfill:
        note_on_run(
            f"This run is a backfill as of {run.as_of:%Y-%m-%d %H:%M} UTC, since a later forecast or champion exists. "
            "It changes neither the newest forecast nor the champion."
        )
    elif takes_as_of and not run.as_of_given and form_was_left_open(dag_run, dag.params):
        note_on_run("This run is for the present, and not for its logical date. For a past time, fill in 'As of'.")
    context["ti"].xcom_push("Run", run.model_dump_json(exclude={"pipeline": _ADDRESSES}))
    return run


def started_run() -> "Run":
    """The run that `ingest` resolved. An edit of the pipeline file since then changes only its addresses."""
    from forecasting.state.run import Run

    context = get_current_context()
    fields = json.loads(context["ti"].xcom_pull("ingest", key="Run"))
    fields["pipeline"] |= pipeline_of(context["dag"].dag_id).model_dump(include=_ADDRESSES)
    return Run.model_validate(fields)


def hand_on(record: R) -> R:
    """Leave a record for later tasks. It travels as text, since PostgreSQL reorders the keys of a mapping."""
    get_current_context()["ti"].xcom_push(type(record).__name__, record.model_dump_json())
    return record


def handed(kind: type[R], task_id: str) -> R:
    """The record that an earlier task handed on."""
    return kind.model_validate_json(get_current_context()["ti"].xcom_pull(task_id, key=kind.__name__))


def spread(shards: int, work: Callable[[int], None]) -> list[int]:
    """The shards for mapped tasks. A lone shard is worked on here, which saves starting a task."""
    if shards > 1:
        return list(range(shards))
    work(0)
    return []
