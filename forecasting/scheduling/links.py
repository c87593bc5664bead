"""Links from a task's log, its question and its announcements into Airflow's UI."""

from urllib.parse import quote, urlencode, urlsplit

from airflow.sdk.configuration import conf


def _airflow_url() -> str:
    """With the default that Airflow takes for its own links to logs."""
    return str(conf.get("api", "base_url", fallback="http://localhost:8080")).rstrip("/")


def page_url(name: str, page: str, **query: str) -> str:
    """One of the Forecasts pages of the pipeline `name`."""
    return f"{_airflow_url()}/plugin/forecasts#pipelines/{quote(name)}/{page}?{urlencode(query)}"


def run_url(dag_id: str, run_id: str) -> str:
    return f"{_airflow_url()}/dags/{dag_id}/runs/{quote(run_id, safe='')}"


def question_url(dag_id: str, run_id: str, task_id: str) -> str:
    """Where a waiting task's question is answered."""
    return f"{run_url(dag_id, run_id)}/tasks/{task_id}/required_actions"


def without_host(url: str) -> str:
    """For a link inside the UI, which then holds under whichever name the reader has logged in."""
    return urlsplit(url)._replace(scheme="", netloc="").geturl()
