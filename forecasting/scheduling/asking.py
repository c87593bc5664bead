"""Asking for approval under Airflow's Required Actions."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.hitl import request_input
from airflow.sdk import get_current_context

from forecasting.scheduling.dag_setup import APPROVAL_TIMEOUT
from forecasting.scheduling.links import page_url, question_url, without_host
from forecasting.scheduling.task import hand_on
from forecasting.services.mlflow.model_versions import Version
from forecasting.state.run import Run
from forecasting.steps.approval import Question, prepare_question
from forecasting.steps.backtest import Contest
from forecasting.steps.promote import ApprovalAnswer
from forecasting.steps.record_health import record_wait
from forecasting.steps.train import Training


def ask_for_approval(run: Run, contest: Contest, training: Training, version: Version) -> ApprovalAnswer | None:
    """None if there is nothing to approve.

    Airflow parks the task until the answer or the time-out, and then runs it again from its start. It must then put
    the same question, whatever has happened meanwhile, so that is kept in the task's own XComs.
    """
    task = get_current_context()["ti"]
    if asked := task.xcom_pull(task.task_id, key=Question.__name__):
        question = Question.model_validate_json(asked)
    else:
        report = without_host(page_url(run.pipeline.name, "report", version=str(version.number)))
        if (prepared := prepare_question(run, contest, training, version, report)) is None:
            return None
        question = hand_on(prepared)
        link = question_url(task.dag_id, task.run_id, task.task_id)
        record_wait(run, version.number, question.summary, datetime.now(UTC) + APPROVAL_TIMEOUT, link)
    response = request_input(
        subject=question.subject,
        body=question.body,
        options=["Approve", "Reject"],
        defaults="Reject",
        timeout=APPROVAL_TIMEOUT,
    )
    user = response["responded_by_user"]
    return ApprovalAnswer(approves=response["chosen_options"] == ["Approve"], by=user["name"] if user else None)
