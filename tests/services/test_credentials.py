import json
import os
import subprocess
import sys

import pytest

from forecasting.errors import UsageError
from forecasting.services.credentials import connection_url, expand, public_address


def test_a_variable_is_replaced_and_an_unset_one_is_named(monkeypatch):
    monkeypatch.setenv("TOKEN", "a$b${C}\n")
    assert expand("x?t=${TOKEN}&$PLAIN") == "x?t=a$b${C}&$PLAIN"
    with pytest.raises(UsageError, match="NOT_SET"):
        expand("${NOT_SET}")


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("https://api.test/rows.csv?key=secret", "https://api.test/rows.csv"),
        ("https://api.test/rows.csv?mail=a@b&key=secret", "https://api.test/rows.csv"),
        ("https://api.test:8443/rows.csv?mail=a@b&key=secret", "https://api.test:8443/rows.csv"),
        ("https://secret@api.test/@team/rows", "https://api.test/@team/rows"),
        ("https://me:secret@api.test/rows?mail=a@b&key=secret", "https://api.test/rows"),
        ("postgresql://me:se/cr?et@db:5432/shop", "postgresql://db:5432/shop"),
        ("postgresql://me:se@cret@db:5432/shop", "postgresql://db:5432/shop"),
        ("s3://raw/day-?.csv", "s3://raw/day-?.csv"),
        ("${DATA}/day-?.csv", "${DATA}/day-?.csv"),
    ],
)
def test_a_shown_address_has_no_login_or_query(uri, shown):
    assert public_address(uri) == shown


@pytest.mark.parametrize(
    ("held", "url"),
    [
        ("https://hooks.test/T0/B0/aBc?sig=1", "https://hooks.test/T0/B0/aBc?sig=1"),
        ("http://127.0.0.1:81/hook", "http://127.0.0.1:81/hook"),
        ("http://hooks.test:443/https?X-Key=1", "https://hooks.test:443"),
        ("http://https%3A%2F%2Fhooks.test%2FT0%2FaBc", "https://hooks.test/T0/aBc"),
        ("http://https://hooks.test:8443", "https://hooks.test:8443"),
        ("slackwebhook://:T0%2FB0%2FaBc@", "https://hooks.slack.com/services/T0/B0/aBc"),
        ({"conn_type": "slackwebhook", "password": "https://hooks.test/T0/aBc"}, "https://hooks.test/T0/aBc"),
        (
            {"conn_type": "http", "host": "https://hooks.test/aBc", "port": 8443},
            "https://hooks.test:8443/aBc",
        ),
        (
            {"conn_type": "postgres", "host": "db", "login": "me", "password": "p/w", "schema": "shop"},
            "postgres://me:p%2Fw@db/shop",
        ),
    ],
)
def test_a_connection_in_the_environment_gives_its_address(monkeypatch, held, url):
    monkeypatch.setenv("AIRFLOW_CONN_FEED", held if isinstance(held, str) else json.dumps(held))
    assert connection_url("feed") == url


@pytest.mark.parametrize("held", ["secret", '{"password": "secret"', "postgres://me:secret/x@db/shop"])
def test_a_malformed_connection_is_not_quoted(monkeypatch, held):
    monkeypatch.setenv("AIRFLOW_CONN_FEED", held)
    with pytest.raises(UsageError, match="AIRFLOW_CONN_FEED") as failure:
        connection_url("feed")
    assert "secret" not in str(failure.value)


def test_in_airflow_a_connection_comes_from_its_secrets_backend(tmp_path):
    held = tmp_path / "connections.json"
    held.write_text(json.dumps({"shop": {"conn_type": "postgres", "host": "db", "login": "me", "password": "pw"}}))
    settings = {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__SECRETS__BACKEND": "airflow.secrets.local_filesystem.LocalFilesystemBackend",
        "AIRFLOW__SECRETS__BACKEND_KWARGS": json.dumps({"connections_file_path": str(held)}),
    }
    task = (
        "import airflow.sdk; from forecasting.services.credentials import connection_url as url;"
        "assert url('shop') == 'postgres://me:pw@db/'; url('other')"
    )
    done = subprocess.run([sys.executable, "-c", task], env=os.environ | settings, capture_output=True, text=True)
    assert "UsageError: There is no connection 'other'" in done.stderr + done.stdout
