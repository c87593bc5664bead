"""Forecasts go before retrains, in Airflow's scheduler and in Celery's queues."""

import json
from collections.abc import Sequence
from typing import Any

URGENT_WEIGHT, BACKGROUND_WEIGHT = 10, 1
"""Airflow's `priority_weight`: of the tasks that lead to a forecast, and of retraining and pruning."""
_FIRST_IN_REDIS, _LAST_IN_REDIS = 0, 9


def route(name: str, arguments: Sequence[str], *_: Any, **__: Any) -> dict[str, int]:
    """A router for Celery's `task_routes`, with Redis as the broker. docker-compose.yml names it.

    Airflow hands Celery every task that is ready, and Celery serves them in order of arrival. Without this, a forecast
    would wait for all the backtests that were queued before it.
    """
    task = json.loads(arguments[0]).get("ti") if name == "execute_workload" else None
    in_background = task and task["priority_weight"] <= BACKGROUND_WEIGHT
    return {"priority": _LAST_IN_REDIS if in_background else _FIRST_IN_REDIS}
