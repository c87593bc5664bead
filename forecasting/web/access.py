"""Who may see a pipeline: whoever may read its forecast DAG."""

from typing import Annotated

from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, Request
from starlette.exceptions import HTTPException


class Reader:
    """The person who asks. Without Airflow's login there is none, and the request ends with 401."""

    def __init__(self, request: Request, user: GetUserDep) -> None:
        self._request, self._user = request, user

    def may_read(self, name: str) -> bool:
        try:
            requires_access_dag("GET", param_dag_id=f"{name}_forecast")(self._request, self._user)
        except HTTPException:
            return False
        return True


ReaderDep = Annotated[Reader, Depends()]


def needs_login(error: HTTPException) -> bool:
    """Airflow refuses a revoked or foreign token with 403. Its own UI tells that from a lack of rights by this text."""
    return error.status_code == 401 or error.detail == "Invalid JWT token"


def require_readable(name: str, reader: ReaderDep) -> None:
    """Refuses before anything is looked up, so that a refusal does not tell whether the pipeline exists."""
    if not reader.may_read(name):
        raise HTTPException(403, "You may not read this pipeline's DAG. Ask whoever manages Airflow's roles.")
