"""Create the stack's databases, buckets and tables. It runs at every start, and skips what exists."""

import os
import subprocess
from urllib.parse import urlsplit

from sqlalchemy import create_engine, make_url, text

from forecasting.services.store.bucket import store_client


def create_database(address: str) -> None:
    url = make_url(address)
    with create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT").connect() as server:
        if not server.scalar(text("SELECT 1 FROM pg_database WHERE datname = :name"), {"name": url.database}):
            server.execute(text(f'CREATE DATABASE "{url.database}"'))


def create_buckets(*addresses: str) -> None:
    client = store_client()
    existing = {bucket["Name"] for bucket in client.list_buckets()["Buckets"]}
    for bucket in {urlsplit(address).netloc for address in addresses} - existing:
        client.create_bucket(Bucket=bucket)


if __name__ == "__main__":
    create_database(os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"])
    create_database(os.environ["MLFLOW_BACKEND_STORE_URI"])
    # The buckets of any other store are its owner's to create.
    if os.environ["FORECASTING_STORE_ENDPOINT_URL"] == os.environ["SEAWEED_URL"]:
        create_buckets(os.environ["FORECASTING_STORE"], os.environ["MLFLOW_ARTIFACTS_DESTINATION"])
    subprocess.run(["airflow", "db", "migrate"], check=True)
