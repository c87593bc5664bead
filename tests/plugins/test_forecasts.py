"""The pages in a real API server, which starts once."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pandas as pd
import pytest
import requests
from mlflow import MlflowClient
from prometheus_client.parser import text_string_to_metric_families

from forecasting.local import servers
from tests.plugins.homes import home_in
from tests.report.pages import MARKUP, Page, chromium
from tests.shop import Shop, sales

ROOT = Path(__file__).parents[2]
NAMES = ("0150", "150", "=1+1", MARKUP, "a/b?c=d#e %20 ü")
PLACES = ("", "/series?id=150", "/changes", "/report", "/data-docs", "/forecast.csv", "/forecast.parquet")
ROUTES = ("/", "/frame.js", "/docs", "/openapi.json", "/static/x", *(f"/pipelines/sales{place}" for place in PLACES))
ROUTES += ("/metrics", "/pipelines/sales/total", "/pipelines/sales/overrides")


def with_a_viewer(configure):
    def configured(*arguments):
        environment = configure(*arguments)
        path = Path(environment["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"])
        path.write_text(json.dumps(json.loads(path.read_text()) | {"single": "a viewer's password"}))
        return environment | {
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,single:viewer",
            "AIRFLOW__CORE__AUTH_MANAGER": "tests.plugins.auth.OneDagPerViewer",
            "PYTHONPATH": str(ROOT),
        }

    return configured


def publish(folder):
    """`sales` has a past, `single` has one series and then a bad feed, and `waiting` has never run."""
    shop = Shop(folder).deliver(sales(stores=NAMES)).configure()
    for command, day in (("run", 180), ("forecast", 187), ("run", 196), ("forecast", 200)):
        shop.do(command, at=day)
    forecast = shop.forecast
    single = Shop(folder, "single").deliver(sales(stores=["a"]))
    single.configure(id=[], timezone="America/Lima", schedule={"forecast": "0 5 * * *"}).do("run", at=199)
    assert single.deliver(sales(stores=["a"]).eval("units = units * 1000")).attempt("forecast", at=200).status == 3
    Shop(folder, "waiting").configure()
    return forecast


@pytest.fixture(scope="module")
def site(tmp_path_factory, empty_registry):
    folder = tmp_path_factory.mktemp("site")
    with home_in(folder, empty_registry) as patch:
        patch.setattr(servers, "configure_airflow", with_a_viewer(servers.configure_airflow))
        forecast = publish(folder)
        with servers.running(folder, components=()) as running:
            yield SimpleNamespace(running=running, url=running.airflow.url, forecast=forecast, folder=folder)


def visitor(site, user=None, password=None):
    session = requests.Session()
    session.trust_env = False
    if user:
        token = session.post(f"{site.url}/auth/token", json={"username": user, "password": password}).json()
        session.headers["Authorization"] = f"Bearer {token['access_token']}"
    return lambda path, **query: session.get(f"{site.url}/forecasting{path}", params=query)


@pytest.fixture(scope="module")
def get(site):
    return visitor(site, site.running.user, site.running.password)


def text(answer, status=200):
    assert answer.status_code == status, answer.text[-500:]
    return Page(answer.text).text


def test_every_route_needs_the_login(site):
    stranger = visitor(site)
    assert {route: stranger(route).status_code for route in ROUTES} == dict.fromkeys(ROUTES, 401)


def test_a_viewer_sees_only_the_pipelines_whose_dag_they_may_read(site, get):
    viewer = visitor(site, "single", "a viewer's password")
    listed = text(viewer("/"))
    assert "single" in listed
    assert not re.search("sales|waiting", listed)
    assert viewer("/pipelines/single/report").status_code == 200
    for place in PLACES:
        assert (get(f"/pipelines/sales{place}").status_code, viewer(f"/pipelines/sales{place}").status_code) == (
            200,
            403,
        )
    assert viewer("/pipelines/unheard_of").status_code == 403


def test_the_list_says_how_each_pipeline_stands_with_trouble_first(get):
    _, refused, waiting, sound = re.split(" single refused | waiting new | sales ok ", text(get("/")))
    assert re.search(
        r"data up to 18 Jul 2024 theta version 2, .* passed .* MASE 0\.\d+ \d+% less error than naive", sound
    )
    assert re.search("overdue .* refused .* The data of 'single' is refused. - .*scale", refused)
    assert waiting.count("none yet") == 4


def test_the_list_shows_a_broken_and_a_removed_file_and_an_alias_that_was_moved(site, get):
    broken, removed = site.folder / "waiting.yaml", site.folder / "single.yaml"
    files = {path: path.read_text() for path in (broken, removed)}
    uri = f"sqlite:///{site.folder}/home/mlflow.db"
    try:
        broken.write_text(json.dumps({MARKUP: 1}))
        removed.unlink()
        MlflowClient(uri, uri).set_registered_model_alias("sales", "champion", "1")
        answer = get("/")
        assert re.search("waiting broken .* sales warning .* version 1, set in MLflow .* single removed", text(answer))
        assert MARKUP in text(answer) and MARKUP not in answer.text
        assert "The alias was moved to version 1 in MLflow" in text(get("/pipelines/sales"))
    finally:
        MlflowClient(uri, uri).set_registered_model_alias("sales", "champion", "2")
        for path, content in files.items():
            path.write_text(content)


def test_the_metrics_have_the_states_of_the_pipelines_that_the_user_may_read(site, get):
    def samples(answer):
        families = text_string_to_metric_families(answer.text)
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    (odd := site.folder / 'a"b\\c} 1\n.yaml').write_text("")
    try:
        found = samples(get("/metrics"))
    finally:
        odd.unlink()
    states = {key[1]: key[2] for key, value in found.items() if key[0] == "forecasting_pipeline_state" and value}
    assert states == {odd.stem: "broken", "single": "refused", "waiting": "new", "sales": "ok"}
    assert [found["forecasting_pipeline_trouble", name] for name in ("single", "sales")] == [1, 0]
    assert found["forecasting_champion_version", "sales"] == 2
    assert found["forecasting_forecast_as_of_timestamp_seconds", "sales"] == pd.Timestamp("2024-07-19").timestamp()
    assert {key[1] for key in samples(visitor(site, "single", "a viewer's password")("/metrics"))} == {"single"}


def test_a_pipeline_shows_its_history_and_what_is_wrong(get):
    assert re.search("refitted version 2, theta .* promoted version 1, theta", text(get("/pipelines/sales")))
    single = text(get("/pipelines/single"))
    assert "The data of 'single' is refused." in single and "overdue" in single
    assert "was refused" in text(get("/pipelines/single/data-docs"))
    assert "Forecast of units" in text(get("/pipelines/single/series"))
    assert "none yet" in text(get("/pipelines/waiting"))


def test_a_series_shows_its_published_values_and_how_earlier_forecasts_fared(site, get):
    page = text(get("/pipelines/sales/series", id="0150"))
    row = site.forecast.query("store == '0150'").iloc[0]
    assert float(re.search(r"p90 19 Jul 2024 ([\d.]+)", page)[1]) == pytest.approx(row["mean"], abs=0.05)
    assert "15 Jul 2024, 00:00 UTC theta 4 of 7" in page
    history = site.folder / "home/store/forecasts/sales/history/as_of=2024-07-06T000000Z/revision-1.parquet"
    earlier = pd.read_parquet(history).query("store == '0150'")
    truth = sales(stores=NAMES).query("store == '0150'")["units"].to_numpy()[187:194]
    miss, inside = abs(earlier["p50"] - truth).mean(), ((earlier["p10"] <= truth) & (truth <= earlier["p90"])).mean()
    assert f"6 Jul 2024, 00:00 UTC theta 7 of 7 {miss:.2f} {inside:.0%}" in page


def test_what_changed_needs_no_planning_key(get):
    assert "Series in both 5 0 new, 0 gone" in text(get("/pipelines/sales/changes"))
    assert "in the 3 periods that both cover. 4 new periods came in" in text(get("/pipelines/sales/series", id="150"))
    assert "no earlier forecast" in text(get("/pipelines/single/changes"))


def test_downloads_are_the_newest_forecast(site, get):
    pd.testing.assert_frame_equal(
        pd.read_parquet(io.BytesIO(get("/pipelines/sales/forecast.parquet").content)), site.forecast
    )
    answer = get("/pipelines/sales/forecast.csv")
    assert answer.headers["Transfer-Encoding"] == "chunked"
    rows = pd.read_csv(io.BytesIO(answer.content), dtype={"store": str})
    assert set(rows["store"]) == {*NAMES} - {"=1+1"} | {"'=1+1"}
    assert rows["mean"].to_numpy() == pytest.approx(site.forecast["mean"].to_numpy())


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/pipelines/nothing", 404, "There is no pipeline 'nothing'."),
        ("/pipelines/sales/series?id=15", 404, "has no series '15'"),
        ("/pipelines/sales/series?id=150&id=150", 404, "has no series '150 / 150'"),
        ("/pipelines/sales/series", 404, "has no series ''"),
        ("/pipelines/sales/total", 404, "without the key 'hierarchy'"),
        ("/pipelines/sales/overrides", 404, "without the key 'overrides'"),
        ("/pipelines/sales/report?version=7", 404, "has no version 7"),
        ("/pipelines/sales/report?version=last", 400, "bad 'version'"),
        ("/pipelines/waiting/forecast.csv", 404, "has published no forecast yet"),
        ("/pipelines/waiting/data-docs", 404, "has no Data Docs"),
        ("/pipelines/sales/data-docs?dataset=0123456789abcdef", 404, "no longer in the store"),
        ("/pipelines/sales/data-docs?dataset=../../single", 400, "bad 'dataset'"),
        ("/pipelines/waiting/report", 404, "Make one with a retrain."),
    ],
)
def test_a_wrong_address_gets_a_plain_answer(get, path, status, message):
    assert message in text(get(path), status)


def test_one_damaged_record_spares_the_other_pipelines(site, get):
    record = site.folder / "home/store/pipelines/single/state/standing.json"
    sound = record.read_bytes()
    record.write_text("{")
    try:
        assert re.search("single unknown .* is corrupt.* sales .* theta", text(get("/")))
        assert "is corrupt" in text(get("/pipelines/single"), 500)
    finally:
        record.write_bytes(sound)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    with browser.new_context(color_scheme="light") as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def log_in(tab, site):
    tab.locator("[name=username]").fill(site.running.user)
    tab.locator("[name=password]").fill(site.running.password)
    tab.keyboard.press("Enter")


def arrives(tab, heading, place):
    """Waits until Airflow's frame shows the page, and its address names it."""
    tab.frame_locator("iframe[title=Forecasts]").locator("h1").get_by_text(heading, exact=True).wait_for()
    assert tab.url.partition("/plugin/forecasts")[2] == place


def test_back_and_forward_work_after_a_reload_and_after_pasted_links(site, tab):
    shop, first, second = (f"#pipelines/sales{place}" for place in ("", "/series?id=150", "/series?id=0150"))
    tab.goto(f"{site.url}/plugin/forecasts{shop}")
    log_in(tab, site)
    arrives(tab, "sales", shop)
    pages = tab.frame_locator("iframe[title=Forecasts]")
    pages.get_by_role("link", name="150", exact=True).click()
    arrives(tab, "150", first)
    tab.reload()
    arrives(tab, "150", first)
    for heading, place in (("0150", second), ("single", "#pipelines/single")):
        tab.goto(f"{site.url}/plugin/forecasts{place}")
        arrives(tab, heading, place)
    for steps, heading, place in ((-1, "0150", second), (-1, "150", first), (-1, "sales", shop), (1, "150", first)):
        tab.evaluate(f"history.go({steps})")
        arrives(tab, heading, place)

    # The pipeline's page on a phone, in what Airflow's navigation leaves of it.
    tab.set_viewport_size({"width": 390, "height": 800})
    pages.get_by_role("link", name="sales").click()
    arrives(tab, "sales", shop)
    assert pages.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")


def test_a_direct_link_and_a_revoked_session_come_back_to_their_page_after_the_login(site, tab):
    direct = f"{site.url}/forecasting/pipelines/sales/series?{urlencode({'id': NAMES[4]})}"
    assert tab.goto(direct).status == 401
    tab.get_by_role("link", name="Log in").click()
    log_in(tab, site)
    tab.wait_for_url(direct)
    assert tab.locator("h1").inner_text() == NAMES[4]

    tab.goto(f"{site.url}/plugin/forecasts#pipelines/sales")
    arrives(tab, "sales", "#pipelines/sales")
    token = next(cookie["value"] for cookie in tab.context.cookies() if cookie["name"] == "_token")
    with requests.Session() as elsewhere:
        elsewhere.trust_env, elsewhere.headers["Authorization"] = False, f"Bearer {token}"
        elsewhere.get(f"{site.url}/api/v2/auth/logout")
        assert "Please log in" in text(elsewhere.get(direct), 401)
    pages = tab.frame_locator("iframe[title=Forecasts]")
    pages.get_by_role("link", name="150", exact=True).click()
    pages.get_by_role("link", name="Log in").click()
    log_in(tab, site)
    arrives(tab, "150", "#pipelines/sales/series?id=150")


def test_a_person_logs_in_and_finds_a_series_in_airflows_ui(site, tab):
    tab.goto(site.url)
    log_in(tab, site)
    tab.get_by_role("link", name="Forecasts").click()

    pages = tab.frame_locator("iframe[title=Forecasts]")
    pages.get_by_role("link", name="sales").click()
    for name, words in ((NAMES[4], "%20 Ü"), (MARKUP, "ONERROR <img")):
        pages.get_by_role("searchbox").fill(words)
        pages.get_by_role("button", name="Search").click()
        pages.locator(".matches tr").nth(2).wait_for(state="detached")
        pages.get_by_role("link", name=name).click()
        pages.locator("#earlier").wait_for()
        assert pages.locator("h1").inner_text() == name
        assert pages.locator("img").count() == 0
        pages.get_by_role("link", name="sales").click()

    def background():
        return pages.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")

    # Airflow's theme, and not the system's, decides; and a reload keeps the place.
    arrives(tab, "sales", "#pipelines/sales")
    assert background() == "rgb(255, 255, 255)"
    tab.evaluate("localStorage.setItem('theme', 'dark')")
    tab.reload()
    pages.get_by_role("heading", name="Promotion history").wait_for()
    assert background() == "rgb(15, 20, 28)"

    with tab.expect_download() as download:
        pages.get_by_role("link", name="Download CSV").click()
    assert download.value.suggested_filename == "sales-2024-07-19T000000Z.csv"
    run = pages.get_by_role("link", name="MLflow run").get_attribute("href")
    assert re.fullmatch(rf"{site.running.mlflow_url}/#/experiments/\d+/runs/\w+\?workflowType=machine_learning", run)
    pages.get_by_role("link", name="Report").first.click()
    pages.get_by_role("link", name="Back to sales").wait_for()
    tab.get_by_role("link", name="Forecasts").click()
    pages.get_by_role("link", name="waiting").click()
    pages.get_by_role("link", name="Retrain").click()
    tab.wait_for_url(f"{site.url}/dags/waiting_retrain")


@pytest.mark.parametrize("place", ["", "/data-docs"])
def test_a_refusal_on_the_command_line_is_shown_with_the_forms_field(get, place):
    shown = text(get(f"/pipelines/single{place}"))
    assert "with 'Accept a change in the data' ticked" in shown and "--accept" not in shown


def test_the_pages_load_no_model_library_and_other_processes_load_no_pages(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    code = (
        "import sys, forecasts\n"
        "plugin = forecasts.Forecasts()\n"
        "assert 'forecasting.web' not in sys.modules\n"
        "assert plugin.fastapi_apps\n"
        "assert not {'torch', 'xgboost', 'sklearn', 'mlflow', 'great_expectations'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "plugins", check=True)
