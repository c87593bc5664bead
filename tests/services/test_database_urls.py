"""Airflow's connections to databases, in each form in which Airflow keeps them."""

import base64
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import sqlalchemy as sa
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from forecasting.config.sections import Source
from forecasting.errors import UsageError
from forecasting.services.credentials import find_connection
from forecasting.services.database_urls import database_login
from forecasting.services.sources import list_items

SNOWFLAKE = {"conn_type": "snowflake", "login": "me", "password": "p@ss", "schema": "public"}
EXTRA = {"account": "xy123", "region": "eu-west-1", "database": "shop", "warehouse": "small", "role": "reader"}
SNOWFLAKE_URL = "snowflake://me:p%40ss@xy123.eu-west-1/shop/public?role=reader&warehouse=small"
UNFILLED = {"private_key_file": None, "private_key_content": "", "insecure_mode": False}
"""Airflow's form also stores the fields that were left empty."""


@pytest.fixture
def hold(monkeypatch):
    def hold(held):
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", held if isinstance(held, str) else json.dumps(held))
        return find_connection("shop")

    return hold


def rows(folder, query="select 1 as one"):
    (item,) = list_items(Source(connection="shop", query=query), folder)
    item.fetch(folder / "rows")
    return pd.read_parquet(folder / "rows").to_dict("list")


@pytest.mark.parametrize(
    ("held", "url"),
    [
        (SNOWFLAKE | {"extra": EXTRA | UNFILLED}, SNOWFLAKE_URL),
        (SNOWFLAKE | {"extra": {f"extra__snowflake__{name}": value for name, value in EXTRA.items()}}, SNOWFLAKE_URL),
        (
            "snowflake://me:p%40ss@/public?account=xy123&database=shop&region=eu-west-1&warehouse=small&role=reader",
            SNOWFLAKE_URL,
        ),
        (SNOWFLAKE_URL, SNOWFLAKE_URL),
        ("postgres://me:p%40ss@db:5432/shop?sslmode=require", "postgres://me:p%40ss@db:5432/shop?sslmode=require"),
        ("postgres://me@[::1]:5432/shop?cursor=dictcursor&iam=false", "postgres://me@[::1]:5432/shop"),
        (
            {"conn_type": "mysql", "host": "db", "schema": "shop", "extra": {"client": "pymysql"}},
            "mysql+pymysql://db/shop",
        ),
        ({"conn_type": "generic", "host": "trino://db", "port": 8443, "schema": "hive"}, "trino://db:8443/hive"),
    ],
)
def test_a_connection_gives_its_url(hold, held, url):
    assert database_login(hold(held)).url == sa.make_url(url)


@pytest.mark.parametrize(
    "held",
    [
        '{"conn_type": "sqlite", "host": "FOLDER/my shop.db"}',
        '{"conn_type": "sqlite", "host": "my shop.db", "extra": {"mode": "ro"}}',
        "sqlite://FOLDER/my%20shop.db?mode=ro",
        "sqlite:///FOLDER/my%20shop.db",
        "sqlite://ENCODED%2Fmy%20shop.db",
        "sqlite://./my%20shop.db",
    ],
)
@pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")
def test_an_sqlite_connection_opens_its_file(hold, tmp_path, held):
    with closing(sqlite3.connect(tmp_path / "my shop.db")) as database:
        database.execute("create table sales as select 7 as units")
    hold(held.replace("FOLDER", str(tmp_path)).replace("ENCODED", str(tmp_path).replace("/", "%2F")))
    assert rows(tmp_path, "select * from sales") == {"units": [7]}
    if "mode" in held:
        with pytest.raises(UsageError, match="readonly"):
            rows(tmp_path, "drop table sales")


def test_postgresql_takes_a_connection_with_the_extras_of_its_hook(hold, postgres, tmp_path):
    url = sa.make_url(postgres)
    extra = {"cursor": "dictcursor", "sqlalchemy_query": {"application_name": "ours"}}
    fields = {"host": url.host, "port": url.port, "login": url.username, "password": url.password}
    hold({"conn_type": "postgres", "schema": url.database, "extra": extra} | fields)
    assert rows(tmp_path, "select current_setting('application_name') as name") == {"name": ["ours"]}


def test_snowflake_gets_its_private_key_and_not_the_passphrase(hold, tmp_path):
    key, form = rsa.generate_private_key(65537, 2048), serialization.PrivateFormat.PKCS8
    pem = key.private_bytes(serialization.Encoding.PEM, form, serialization.BestAvailableEncryption(b"p@ss"))
    (tmp_path / "key.p8").write_bytes(pem)
    for extra in (
        {"private_key_file": str(tmp_path / "key.p8")},
        {"private_key_content": pem.decode()},
        {"private_key_content": base64.b64encode(pem).decode()},
    ):
        url, arguments = database_login(hold(SNOWFLAKE | {"extra": EXTRA | extra}))
        assert url == sa.make_url(SNOWFLAKE_URL.replace(":p%40ss", ""))
        given = serialization.load_der_private_key(arguments["private_key"], None)
        assert given.private_numbers() == key.private_numbers()


@pytest.mark.parametrize(
    ("held", "words"),
    [
        (SNOWFLAKE, "names no account"),
        (SNOWFLAKE | {"extra": {"account": "xy123"}}, "a schema, but no database"),
        (SNOWFLAKE | {"extra": EXTRA | {"private_key_content": "secret"}}, "PEM"),
        (SNOWFLAKE | {"extra": EXTRA | {"private_key_file": "absent.p8"}}, "No such file"),
        (SNOWFLAKE | {"extra": EXTRA | {"refresh_token": "secret"}}, "'refresh_token', is not supported"),
        ("postgres://me@db/shop?iam=true", "'iam', is not supported"),
        ({"conn_type": "sqlite"}, "names no file"),
    ],
)
def test_a_connection_that_cannot_work_says_why(hold, held, words):
    with pytest.raises(UsageError, match=words) as failure:
        database_login(hold(held))
    assert "secret" not in str(failure.value)
