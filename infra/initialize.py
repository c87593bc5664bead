"""Create the stack's databases, buckets, tables and first user. It runs at every start, and skips what exists."""

import os
import re
import subprocess
from urllib.parse import urlsplit

from sqlalchemy import create_engine, make_url, text

from forecasting.services.store.bucket import store_client


def check_domain(setting: str, url: str) -> None:
    """MLflow compares the domain with what a browser sends, letter for letter."""
    domain = url.removeprefix("https://")
    if domain != url and not re.fullmatch(r"[a-z0-9.-]+(?!:443$)(:\d+)?", domain):
        raise SystemExit(
            f"{setting} in .env is '{domain}'. Give only the host's name in lower case, such as ml.example.com, "
            "with a port unless it is 443."
        )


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
    check_domain("AIRFLOW_DOMAIN", os.environ["AIRFLOW__API__BASE_URL"])
    check_domain("MLFLOW_DOMAIN", os.environ["FORECASTING_MLFLOW_URL"])
    create_database(os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"])
    create_database(os.environ["MLFLOW_BACKEND_STORE_URI"])
    # The buckets of any other store are its owner's to create.
    if os.environ["FORECASTING_STORE_ENDPOINT_URL"] == os.environ["SEAWEED_URL"]:
        create_buckets(os.environ["FORECASTING_STORE"], os.environ["MLFLOW_ARTIFACTS_DESTINATION"])
    subprocess.run(["airflow", "db", "migrate"], check=True)

    from access import set_up_admin  # Airflow is imported only once it has a database.

    set_up_admin(os.environ["AIRFLOW_PASSWORD"])
