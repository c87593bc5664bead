"""Waiting for DAG runs, and looking at them, through the REST API."""

import io
import time

import pandas as pd


def eventually(found, seconds=400, pause=0.5):
    """The first true value of `found`. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def states(airflow, run):
    """By task; a mapped task's are under `task:index`."""
    return {
        ":".join(filter(None, (task["task_id"], task["rendered_map_index"]))): task["state"]
        for task in airflow.tasks(run)
    }


def task_of(airflow, run, task_id):
    return airflow.get(f"{run}/taskInstances/{task_id}")


def finished(airflow, run, outcome="success"):
    assert eventually(lambda: airflow.outcome(run)) == outcome, states(airflow, run)
    return run


def events(airflow, asset):
    """What each of an asset's events said, oldest first."""
    found = airflow.get("assets/events?order_by=timestamp&limit=100")["asset_events"]
    return [event["extra"] for event in found if event["name"] == asset]


def forecast_on_s3(client, bucket, name):
    """As a consumer reads it, with none of our code."""
    answer = client.get_object(Bucket=bucket, Key=f"forecasts/{name}/latest/forecast.parquet")
    return pd.read_parquet(io.BytesIO(answer["Body"].read()))


def history_on_s3(client, bucket, name):
    listed = client.list_objects_v2(Bucket=bucket, Prefix=f"forecasts/{name}/history/")
    return [entry["Key"] for entry in listed.get("Contents", ())]
