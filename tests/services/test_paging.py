"""APIs that answer in pages, and servers that repeat a secret."""

import base64
import json
from urllib.parse import quote

import pytest

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.services.sources import http, list_items
from tests.cli import run_cli
from tests.feeds import make_run
from tests.relay import webhook
from tests.shop import sales
from tests.web import serving

SECRET = 'hun/ter+2"x'


@pytest.fixture
def fetch(tmp_path):
    def fetch(uri, **keys):
        (item,) = list_items(Source(uri=uri, **keys), tmp_path)
        item.fetch(tmp_path / "fetched")
        return (tmp_path / "fetched").read_text()

    return fetch


def page(number, /, **around):
    return json.dumps({"rows": [{"n": number}]} | around).encode()


@pytest.mark.parametrize(
    ("around", "asked"),
    [
        ({"next": "/v1/rows?p=2"}, "/v1/rows?p=2"),
        ({"next": "?p=2", "previous": None}, "/v1/rows?p=2"),
        ({"nextUrl": "more.json"}, "/v1/more.json"),
        ({"@odata.nextLink": "rows?$skip=1"}, "/v1/rows?$skip=1"),
        ({"_links": {"next": {"href": "/two"}}}, "/two"),
        ({"links": [{"rel": "self", "href": "/one"}, {"rel": "next", "href": "/two"}]}, "/two"),
        ({"pagination": {"links": {"next_page_url": "/two"}}}, "/two"),
        ({"nextPageToken": "a/b"}, "/v1/rows?pageToken=a%2Fb"),
        ({"next_cursor": "abc", "has_more": True}, "/v1/rows?cursor=abc"),
        ({"page": 1, "pagination": {"total_pages": 2}}, "/v1/rows?page=2"),
    ],
)
def test_the_next_page_is_found_in_its_usual_spellings(fetch, around, asked):
    with serving(page(1, **around), page(2, next=None)) as server:
        documents = list(map(json.loads, fetch(f"{server.url}/v1/rows").splitlines()))
    assert documents == [{"rows": [{"n": 1}]}, {"rows": [{"n": 2}]}]
    assert server.requests[1][0] == asked


@pytest.mark.parametrize(
    "around",
    [
        *({"next": value} for value in ("2026-07-01", "01/07/2026", "tomorrow", "N/A", 3600, {"update": "soon"})),
        {"schedule": {"next": "2026-07-01T05:00:00Z"}},
        {"next_cursor": "0"},
        {"total": 5400},
        {"total_count": 1, "offset": "+02:00"},
    ],
)
def test_a_field_that_only_sounds_like_paging_is_data(fetch, around):
    with serving(page(1, **around)) as server:
        assert json.loads(fetch(server.url)) == {"rows": [{"n": 1}]} | around
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("around", "asked"),
    [
        (lambda n: {"total": 3, "limit": 1, "offset": n}, "offset"),
        (lambda n: {"total": 3, "startAt": n}, "startAt"),
        (lambda n: {"meta": {"totalResults": "3"}}, "offset"),
        (lambda n: {"page": n, "total_pages": 3}, "page"),
        (lambda n: {"number": n, "totalPages": 3}, "page"),
        (lambda n: {"page": n, "total_count": 3}, "page"),
        (lambda n: {"page": n, "next": n + 1 if n < 2 else None}, "page"),
    ],
)
def test_pages_that_are_only_counted_are_all_read(fetch, around, asked):
    with serving(*(page(n, **around(n)) for n in range(3))) as server:
        assert len(fetch(server.url).splitlines()) == 3
    assert [path for path, _ in server.requests] == ["/", f"/?{asked}=1", f"/?{asked}=2"]


def test_a_total_in_a_header_and_a_token_called_offset_lead_on(fetch):
    with serving(*((200, {"X-Total-Count": "2"}, json.dumps([{"n": n}]).encode()) for n in range(2))) as server:
        assert len(fetch(server.url).splitlines()) == 2
    with serving(page(1, offset="itr5/rec7"), page(2)) as server:
        assert len(fetch(server.url).splitlines()) == 2
    assert server.requests[1][0] == "/?offset=itr5%2Frec7"


def test_later_pages_get_the_credentials(fetch, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    with serving(page(1, next="?p=2"), page(2)) as server:
        fetch(server.url.replace("//", "//me:${TOKEN}@") + "/?key=${TOKEN}", headers={"X-Key": "${TOKEN}"})
    (_, first), (path, second) = server.requests
    assert (path, second["X-Key"], second["Authorization"]) == ("/?p=2&key=hunter2", "hunter2", first["Authorization"])


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([page(1, next="/two"), page(2, next="/")], "loop"),
        ([page(1, next_cursor="ignored")], "loop"),
        ([page(1, next="/two"), (404, {}, b"")], "page 2 of .* answers 404"),
        ([page(1, next="/two"), b'{"error": "quota"}'], "no list of rows in page 2"),
        ([(206, {"Content-Range": "0-0/9"}, page(1))], "only a part"),
        ([page(1, has_more=True)], "no link to the next"),
        ([page(1, next="opaque", previous=None)], "no link to the next"),
        ([page(1, next="eyJpZCI6NDB9")], "no link to the next"),
        ([page(1, total_count=9)], "more rows, but its pages go round"),
        ([page(n, next=f"/{n}") for n in range(9)], "more than 5 pages"),
    ],
)
def test_a_part_of_the_pages_is_never_taken_for_all(fetch, monkeypatch, answers, words):
    monkeypatch.setattr(http, "MAX_PAGES", 5)
    with serving(*answers) as server, pytest.raises(DataRefused, match=words):
        fetch(f"{server.url}/")


def test_one_empty_page_is_not_the_end_but_many_are(fetch):
    def answer(number, rows):
        result = {"fields": [{"id": "n"}], "records": rows, "_links": {"next": f"/?offset={number}"}}
        return json.dumps({"result": result}).encode()

    with serving(*(answer(n, [{"n": n}] if n in (0, 2) else []) for n in range(40))) as server:
        pages = fetch(server.url, records="result.records").splitlines()
    assert [json.loads(text)["result"]["records"] for text in pages] == [[{"n": 0}], [{"n": 2}]]
    assert len(server.requests) == 3 + http.EMPTY_PAGES


def test_a_next_page_on_another_server_is_refused_and_not_asked_for(fetch):
    with (
        serving(page(2)) as other,
        serving(page(1, next=other.url)) as own,
        pytest.raises(DataRefused, match="another host"),
    ):
        fetch(own.url)
    assert other.requests == []


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("form", ["csv", "json"])
def test_the_series_of_all_pages_are_read(tmp_path, form, accumulate):
    from forecasting.steps.ingest import ingest

    parts = [rows for _, rows in sales(30).astype({"date": str}).groupby("store")]
    if form == "csv":
        bodies = [rows.to_csv(index=False) for rows in parts]
    else:
        bodies = [json.dumps({"data": rows}) for rows in (*(part.to_dict("records") for part in parts), [])]
    links = [{"Link": f'</>; rel="first", </?p={n}>; rel="next"'} for n in range(1, len(bodies))] + [{}]
    with serving(*((200, link, body.encode()) for link, body in zip(links, bodies, strict=True))) as server:
        keys = {"source": {"uri": server.url, "accumulate": accumulate}, "id": "store", "time": "date"}
        dataset = ingest(make_run(tmp_path, 4000, keys | {"target": "units"}))
    assert (dataset.series, dataset.rows) == (4, 120)


BASIC = base64.b64encode(f"me:{SECRET}".encode()).decode()


@pytest.mark.parametrize(
    "echo",
    [
        f"Invalid token: {SECRET}",
        json.dumps({"you sent": SECRET}),
        json.dumps({"you sent": SECRET}).replace("/", r"\/"),
        f"No such page\n/rows?key={quote(SECRET, safe='')}",
        f"Who is Basic {BASIC}?",
    ],
)
def test_a_secret_that_comes_back_reaches_nothing(shop, home, monkeypatch, echo):
    with serving(echo.encode()) as server, webhook() as hook:
        monkeypatch.setenv("HOOK", hook.address)
        monkeypatch.setenv("FEED", server.url.replace("//", f"//me:{quote(SECRET, safe='')}@"))
        results = [
            shop.configure(source="${FEED}/rows", notify={"webhook": "HOOK"}).attempt("run"),
            run_cli("init", "${FEED}/rows", "-o", shop.folder / "new.yaml"),
        ]
    assert [result.status for result in results] == [3, 3] and hook.posts
    stored = [path.read_bytes() for path in (home / "store").rglob("*") if path.is_file()]
    everything = repr([results, hook.posts, stored])
    assert "ter+2" not in everything and "ter%2B2" not in everything and BASIC not in everything


def test_good_data_beside_a_secret_is_kept_and_so_is_a_variable_that_is_none(fetch, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    monkeypatch.setenv("REGION", "north-east-2")
    with serving(page(1, region="north-east-2", request={"key": "hunter2"})) as server:
        answer = json.loads(fetch(server.url + "/${REGION}?key=${TOKEN}"))
    assert answer == {"rows": [{"n": 1}], "region": "north-east-2", "request": {"key": "*******"}}


def test_init_refuses_a_key_that_is_written_in_the_address(tmp_path):
    with serving(page(1)) as server:
        result = run_cli("init", f"{server.url}/rows?api_key=hunter2", "-o", tmp_path / "new.yaml")
    assert result.status == 2 and "${VARIABLE}" in repr(result) and "hunter2" not in repr(result)
    assert server.requests == []
