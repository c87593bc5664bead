"""The little of Airflow's REST API that `up` and the demo need."""

from typing import Any
from urllib.parse import quote

import requests


def _session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # A proxy cannot reach our loopback, and must not see the login.
    return session


def answers(url: str) -> bool:
    try:
        with _session() as session:
            return session.get(url, timeout=5).ok
    except requests.RequestException:
        return False


class AirflowClient:
    def __init__(self, url: str, user: str, password: str) -> None:
        self.url, self._session = url, _session()
        login = self._session.post(f"{url}/auth/token", json={"username": user, "password": password}, timeout=60)
        login.raise_for_status()
        self._session.headers["Authorization"] = f"Bearer {login.json()['access_token']}"

    def call(self, method: str, path: str, body: object = None) -> Any:
        answer = self._session.request(method, f"{self.url}/api/v2/{path}", json=body, timeout=60)
        answer.raise_for_status()
        return answer.json() if answer.content else None

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def knows(self, *dag_ids: str) -> bool:
        """Whether all these DAGs can be triggered."""
        found = (self._session.get(f"{self.url}/api/v2/dags/{name}", timeout=60) for name in dag_ids)
        return all(answer.ok and not answer.json()["is_stale"] for answer in found)

    def trigger(self, dag_id: str, logical_date: str | None = None, **parameters: object) -> str:
        """Start a run, and return its path."""
        run = self.call("POST", f"dags/{dag_id}/dagRuns", {"logical_date": logical_date, "conf": parameters})
        return f"dags/{dag_id}/dagRuns/{quote(run['dag_run_id'], safe='')}"

    def outcome(self, run: str) -> str | None:
        """`success` or `failed`; None while the run goes on."""
        state = self.get(run)["state"]
        return state if state in ("success", "failed") else None

    def tasks(self, run: str) -> list[dict[str, Any]]:
        return self.get(f"{run}/taskInstances?limit=100")["task_instances"]
