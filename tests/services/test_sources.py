import base64
import json
import logging
import sqlite3
import traceback
from contextlib import closing

import pandas as pd
import psycopg2
import pytest

from forecasting.config.sections import Source
from forecasting.errors import DataRefused, ForecastingError, Unavailable, UsageError
from forecasting.services.sources import list_items, sql, web_request
from forecasting.services.store.bucket import s3_client
from tests.seaweed import free_ports
from tests.web import serving

SECRET = "hunter2"
TREE = [
    "raw/a.csv", "raw/b.csv", "raw/notes.txt", "raw/2026/c.csv", "raw/2026/01/d.csv", "raw/odd[1].tsv",
    "raw/_SUCCESS", "raw/.hidden.csv", "raw/~$a.csv", "raw/e.csv.part", "raw/_temporary/f.csv",
    "raw_eu/g.csv",
]  # fmt: skip
EVERYTHING = ["2026/01/d.csv", "2026/c.csv", "a.csv", "b.csv", "notes.txt", "odd[1].tsv"]
PATTERNS = {
    "raw/a.csv": ["a.csv"],
    "raw/odd[1].tsv": ["odd[1].tsv"],
    "raw/*.csv": ["a.csv", "b.csv"],
    "raw/[b-z].csv": ["b.csv"],
    "raw/*/?.csv": ["2026/c.csv"],
    "raw/**/*.csv": ["2026/01/d.csv", "2026/c.csv", "a.csv", "b.csv"],
    "raw/_temp*/*": ["_temporary/f.csv"],
    "raw": EVERYTHING,
    "raw/": EVERYTHING,
}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(web_request, "PAUSES", (0, 0))


@pytest.fixture
def fetch(tmp_path):
    def fetch(**keys):
        (item,) = list_items(Source(**keys), tmp_path)
        item.fetch(tmp_path / "fetched")
        return tmp_path / "fetched"

    return fetch


def whole_text(failure):
    return "".join(traceback.format_exception(failure.value))


def test_a_pattern_finds_the_same_files_on_a_disk_and_on_s3(tmp_path, s3):
    client = s3_client()
    for name in TREE:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
        client.put_object(Bucket=s3, Key=name, Body=name.encode())
    for start in ("", f"{tmp_path}/", f"s3://{s3}/"):
        for pattern, names in PATTERNS.items():
            assert [item.name for item in list_items(Source(uri=start + pattern), tmp_path)] == names, start + pattern
        for absent in ("raw/z.csv", "raw/*.json", "ra", "elsewhere/*.csv"):
            with pytest.raises(DataRefused, match="No file found"):
                list_items(Source(uri=start + absent), tmp_path)


def test_a_listing_goes_on_past_its_first_page(tmp_path, s3):
    client = s3_client()
    for number in range(1003):
        client.put_object(Bucket=s3, Key=f"days/{number:04}.csv", Body=b"x")
    assert len(list_items(Source(uri=f"s3://{s3}/days/"), tmp_path)) == 1003


def test_a_missing_bucket_is_refused(s3, fetch):
    with pytest.raises(DataRefused):
        fetch(uri=f"s3://{s3}-absent/*.csv")


def test_s3_takes_its_keys_and_endpoint_from_a_connection(s3, fetch, monkeypatch):
    client = s3_client()
    client.put_object(Bucket=s3, Key="a.csv", Body=b"rows")
    keys = client._request_signer._credentials
    held = {"conn_type": "aws", "login": keys.access_key, "password": keys.secret_key}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(held | {"extra": {"endpoint_url": client.meta.endpoint_url}}))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert fetch(uri=f"s3://{s3}/a.csv", connection="lake").read_bytes() == b"rows"


def test_an_unknown_kind_of_address_is_a_usage_error(fetch):
    with pytest.raises(UsageError, match="add a 'query'"):
        fetch(uri="postgresql://db/shop")


@pytest.mark.parametrize(
    "fault", [(503, {}, b""), (429, {"Retry-After": 0}, b""), (200, {"Content-Length": 99}, b"cut"), None]
)
def test_a_passing_http_fault_is_retried_and_a_lasting_one_is_unavailable(fetch, monkeypatch, fault):
    monkeypatch.setattr(web_request, "TIMEOUTS", (5, 5 if fault else 0.3))
    with serving(fault, b"rows") as server:
        assert fetch(uri=server.url).read_bytes() == b"rows"
    with serving(fault) as server, pytest.raises(Unavailable):
        fetch(uri=server.url)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((404, {}, SECRET.encode()), DataRefused),
        ((401, {}, b""), ForecastingError),
        ((500, {}, b""), Unavailable),
        ((302, {"Location": f"/again?token={SECRET}"}, b""), Unavailable),
        ((302, {"Location": f"ftp://127.0.0.1/{SECRET}"}, b""), UsageError),
    ],
)
@pytest.mark.parametrize("uri", ["${WHOLE}", "${SERVER}/${TOKEN}/rows.csv", "{url}/rows.csv?sesame=" + SECRET])
def test_an_http_failure_shows_no_secret(fetch, monkeypatch, caplog, answer, kind, uri):
    caplog.set_level(logging.DEBUG)
    with serving(answer) as server, pytest.raises(ForecastingError) as failure:
        monkeypatch.setenv("SERVER", server.url)
        monkeypatch.setenv("TOKEN", SECRET)
        monkeypatch.setenv("WHOLE", f"{server.url}/{SECRET}")
        fetch(uri=uri.replace("{url}", server.url))
    assert failure.type is kind
    assert SECRET in server.requests[0][0]
    assert SECRET not in whole_text(failure) + caplog.text


def test_a_closed_port_and_a_malformed_header_show_no_secret(fetch, monkeypatch):
    monkeypatch.setenv("TOKEN", f"{SECRET}\nx")
    monkeypatch.setenv("FEED", f"http://me:{SECRET}@127.0.0.1:{free_ports(1)[0]}/?key={SECRET}")
    for headers, kind in (({}, Unavailable), ({"X-Key": "${TOKEN}"}, UsageError)):
        with pytest.raises(kind) as failure:
            fetch(uri="${FEED}", headers=headers)
        assert SECRET not in whole_text(failure)


def test_headers_follow_a_redirect_only_on_their_own_server(fetch, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    with (
        serving(b"rows") as other,
        serving((302, {"Location": "/moved"}, b""), (302, {"Location": other.url}, b"")) as own,
    ):
        assert fetch(uri=own.url, headers={"X-Key": "${TOKEN}"}).read_bytes() == b"rows"
    assert [headers["X-Key"] for _, headers in own.requests] == [SECRET, SECRET]
    assert SECRET not in str(other.requests)


def test_an_http_connection_gives_the_address_login_and_headers(fetch, monkeypatch):
    with serving(b"rows") as server:
        held = {
            "conn_type": "http",
            "host": server.url,
            "login": "me",
            "password": "p@ss",
            "extra": {"X-Key": "k"},
        }
        monkeypatch.setenv("AIRFLOW_CONN_API", json.dumps(held))
        fetch(uri="v1/rows.csv?all=1", connection="api")
    ((path, headers),) = server.requests
    assert (path, headers["X-Key"]) == ("/v1/rows.csv?all=1", "k")
    assert headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_an_endless_answer_is_refused(fetch, monkeypatch):
    monkeypatch.setattr(web_request, "MAX_BYTES", 10)
    with serving(b"x" * 11) as server, pytest.raises(DataRefused, match="more than"):
        fetch(uri=server.url)


def test_postgres_rows_keep_their_values_across_chunks(postgres, fetch, monkeypatch):
    monkeypatch.setattr(sql, "CHUNK_ROWS", 2)
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", postgres.replace("postgresql:", "postgres:"))
    query = """
        select '0' || n || '%:x' as id, date '2026-01-01' + n as day,
               case when n > 2 then n end as late, (array[1, 2, 1234.5, 0.125, 5])[n] as amount,
               timestamptz '2026-03-29 00:00+00' + n * interval '1 hour' as moment,
               md5('a')::uuid as token, case when n = 5 then 'NaN' else 1.5 end::numeric as odd
        from generate_series(1, 5) n;"""
    rows = pd.read_parquet(fetch(connection="shop", query=query))
    assert list(rows["id"]) == [f"0{n}%:x" for n in range(1, 6)]
    assert str(rows["day"][4]) == "2026-01-06"
    assert list(rows["late"].fillna(-1)) == [-1, -1, 3, 4, 5]
    assert list(map(float, rows["amount"])) == [1, 2, 1234.5, 0.125, 5]
    assert list(rows["moment"]) == list(pd.date_range("2026-03-29 01:00", periods=5, freq="h", tz="UTC"))
    assert rows["token"][0] == "0cc175b9-c0f1-b6a8-31c3-99e269772661"
    assert list(rows["odd"]) == ["1.5"] * 4 + ["NaN"]


def test_postgres_streams_through_a_cursor_and_cannot_be_written(postgres, fetch, monkeypatch):
    monkeypatch.setenv("DATABASE", postgres)
    assert len(pd.read_parquet(fetch(uri="${DATABASE}", query="select name from pg_cursors"))) == 1
    with closing(psycopg2.connect(postgres)) as connection, connection, connection.cursor() as cursor:
        cursor.execute("create sequence counter")
    with pytest.raises(UsageError, match="read-only"):
        fetch(uri="${DATABASE}", query="select nextval('counter')")


@pytest.mark.parametrize(
    ("change", "query", "kind", "words"),
    [
        (("", ""), "select 1 as n where false", DataRefused, "no rows"),
        (("", ""), "select * from absent", UsageError, '"absent" does not exist'),
        (("", ""), "select 1 as n, 2 as n", UsageError, "'n' twice"),
        (("", ""), "select pg_terminate_backend(pg_backend_pid())", Unavailable, "cut short"),
        (("tester:", "tester:x"), "select 1", ForecastingError, "rejects the login"),
        (("/postgres", "/postgres?port=1"), "select 1", Unavailable, "Cannot reach"),
        (("postgresql:", "mystery:"), "select 1", UsageError, "kind of database"),
        (("://", " "), "select 1", UsageError, "not a database URL"),
    ],
)
def test_a_postgres_failure_is_clear_and_shows_no_password(postgres, fetch, monkeypatch, change, query, kind, words):
    monkeypatch.setenv("DATABASE", postgres.replace(*change).replace("port=1", f"port={free_ports(1)[0]}"))
    with pytest.raises(ForecastingError, match=words) as failure:
        fetch(uri="${DATABASE}", query=query)
    assert failure.type is kind
    assert postgres.split(":")[2].partition("@")[0] not in whole_text(failure)


def test_sqlite_is_found_beside_the_pipeline_file_and_never_created(tmp_path, fetch):
    with pytest.raises(DataRefused, match="No database file"):
        fetch(uri="sqlite:///shop.db", query="select 1")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("create table t (units); insert into t values (1), ('n/a')")
    assert list(pd.read_parquet(fetch(uri="sqlite:///shop.db", query="select * from t"))["units"]) == [
        "1",
        "n/a",
    ]
