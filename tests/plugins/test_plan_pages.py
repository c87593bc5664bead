"""What the pages show to planners, held against the published tables."""

import html
import json
import re
from urllib.parse import parse_qs

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from forecasting.report.words import number, share_of, signed
from forecasting.web import access, app, list_pages, views
from tests.plugins.sites import REGIONS, STORES, Anyone, feed, plan
from tests.report.pages import MARKUP, Page, chromium
from tests.shop import day, sales

QUANTILES = [f"p{level}" for level in range(10, 100, 10)]
FRAME_ON_A_PHONE = 318
"""What Airflow's navigation leaves of 390 pixels."""


@pytest.fixture
def site(planned):
    return planned


def reads_as(template, text, *values):
    """Whether `text` has `template` with the `values` in place of its braces, each rounded to the digits shown."""
    found = re.search(re.escape(template).replace(r"\{\}", r"(\d[\d,]*(?:\.\d+)?)"), text)
    assert found, text
    shown = [figure.replace(",", "") for figure in found.groups()]
    rounded = [f"{value:.{len(figure.partition('.')[2])}f}" for figure, value in zip(shown, values, strict=True)]
    return shown == rounded and all(len(figure.replace(".", "")) >= 3 for figure in shown)


def means(rows, store, column="mean"):
    return rows[rows["store"] == store].set_index("date")[column]


def test_a_series_shows_its_overrides_with_reason_and_author(site):
    page, own = site.text("/series", id="150"), means(site.now, "150", "model_mean").iloc[1:3].mean()
    assert f"27 Jun to 28 Jun 2024 on average {number(own)} 500 {share_of(500 - own, own)} {MARKUP} {MARKUP}" in page
    assert re.search(r"29 Jun 2024 [\d.]+ [\d.]+ \N{MINUS SIGN}50% \N{EN DASH} no author", page)
    assert "before overrides" in page and "before overrides" not in site.text("/series", id="0150")


def test_a_series_shows_the_published_totals(site):
    month = site.tables["totals"].query("store == '150' and span == 'month'").iloc[0]
    figures = month[["actual", "mean", *QUANTILES]]
    assert reads_as("Month overridden 1 Jun to 30 Jun 2024" + " {}" * 11, site.text("/series", id="150"), *figures)


def test_the_change_since_the_last_run_is_split_into_its_causes(site):
    both = pd.merge(site.before, site.now, on=["store", "date"], suffixes=("_before", "")).query("store == '150'")
    mean = both.mean(numeric_only=True)
    page = site.text("/series", id="150")
    assert f"moved by {share_of(mean['mean'] - mean['mean_before'], mean['mean_before'])} in the 5 periods" in page
    assert f"override {signed(mean['mean'] - mean['model_mean'])} " in page
    arrived, expected = feed().query("store == '150'")["units"][175:177], means(site.before, "150")[:2]
    assert reads_as("came in at {} on average, where the last run expected {}", page, arrived.mean(), expected.mean())


def test_without_explanations_the_change_is_split_between_model_and_overrides(site, monkeypatch):
    monkeypatch.setattr(views.SeriesView, "_parts", lambda *arguments, **keys: None)
    moved = (means(site.now, "150", "model_mean") - means(site.before, "150")).mean()
    assert f"the model's forecast {signed(moved)} This run" in site.text("/series", id="150")


def test_a_forecast_is_explained_by_the_published_effects(site):
    parts = site.tables["explanations"].query("store == '0150'").mean(numeric_only=True)
    page = site.text("/series", id="0150")
    assert parts["promo"] > 5 and f"promo {signed(parts['promo'])}" in page
    assert reads_as("Level and trend {}", page, parts["base"])
    assert reads_as("Forecast {} When each effect acts", page, means(site.now, "0150").mean())


def test_a_scenario_stands_beside_the_plan(site):
    scenario, base = means(site.tables["scenarios"], MARKUP).sum(), means(site.now, MARKUP).sum()
    shown = f"As planned {number(base)} {MARKUP} {number(scenario)} {signed(scenario - base)}"
    assert scenario > base and shown in site.text("/series", id=MARKUP)
    assert "No scenario changes this forecast." in site.text("/series", id="0150")


def test_the_series_that_moved_most_come_first(site):
    both = pd.merge(site.before, site.now, on=["store", "date"]).groupby("store")[["mean_x", "mean_y"]].sum()
    before, now = both.loc["150"]
    page = site.text("/changes")
    assert f"Largest rises Series Now Change 150 {number(now)} {signed(now - before)}" in page
    assert f"from {number(both['mean_x'].sum())} to {number(both['mean_y'].sum())} Series in both 4 0 new" in page


def test_overrides_are_listed_and_scored_by_author(site, monkeypatch):
    page = site.text("/overrides")
    assert re.search(r"Bias Bo 2 [\d.]+ [\d.]+ \N{MINUS SIGN}[\d,]+% 0% \+\d+%", page)
    assert (
        f"store 150 27 Jun to 28 Jun 2024 = 500 {MARKUP}" in page
        and "from 2 Jul 2024 \N{MULTIPLICATION SIGN} 1.1" in page
    )
    listed = {
        author: re.findall("[=\N{MULTIPLICATION SIGN}] ([\\d.]+)", site.text("/overrides", author=author))
        for author in ("Bo", "")
    }
    assert listed == {"Bo": ["1.1"], "": ["0.5"]}
    assert "times the error of the model" in site.text("")
    assert "0150" in site.text("") and "0150" not in site.text("", status="overridden")

    monkeypatch.setattr(list_pages, "_ROWS", 2)
    assert "1 to 2 of 3 Next Times" in site.text("/overrides")
    assert "3 to 3 of 3 Previous Times" in site.text("/overrides", page=9)
    assert "bad 'page'" in site.text("/overrides", 400, page=0)


def test_links_lead_from_the_total_to_every_series_and_back(site):
    def follow(path):
        query = html.unescape(path).partition("?")[2]
        source = site.source(path.partition("?")[0], **parse_qs(query))
        return Page(source).text, re.findall(r'<td class="name">\s*<a href="/pipelines/sales([^"]*)"', source)

    assert 'href="/pipelines/sales/total"' in site.source("")
    total, regions = follow("/total")
    sums, found = site.now.groupby(site.now["store"].map(REGIONS))["mean"].sum(), []
    assert f"{MARKUP} 2 overridden 2 {number(sums[MARKUP])} {sums[MARKUP] / sums.sum():.1%} far 1" in total
    for region in regions:
        for series in follow(region)[1]:
            found.append(store := parse_qs(series.partition("?")[2])["id"][0])
            assert f"Part of Total region {REGIONS[store]}" in follow(series)[0]
    assert sorted(found) == sorted(STORES)
    for wrong in ({"level": "region", "id": "near"}, {"level": "region"}, {"level": "shelf"}, {"id": "far"}):
        assert "has no" in site.text("/total", 404, **wrong)


def test_a_total_shows_the_sums_of_its_series(site):
    own, page = ["150", MARKUP], site.text("/total", level="region", id=MARKUP)
    scenario, base = (rows.loc[rows["store"].isin(own), "mean"].sum() for rows in (site.tables["scenarios"], site.now))
    assert f"As planned {number(base)} {MARKUP} {number(scenario)}" in page
    week = site.tables["totals"].query("level == 'region' and region == @MARKUP and span == '7'").iloc[0]
    assert reads_as("to 2 Jul 2024 \N{EN DASH}" + " {}" * 10, page, base, *week[QUANTILES])
    arrived = feed().query("store in @own").groupby("date")["units"].sum().iloc[175:177]
    assert reads_as("2 new periods came in at {}", page, arrived.mean())
    assert "No scenario changes" in site.text("/total", level="region", id="far")


def test_the_report_scores_each_level_and_the_totals(site):
    key = next(entry.key for entry in site.store.entries("pipelines/sales/trainings") if "training.json" in entry.key)
    board, page = json.loads(site.store.read(key))["leaderboard"], site.text("/report")
    assert f"region 3 {number(board['levels']['theta']['region']['sql'])}" in page
    first = board["totals_coverage"][0]
    assert f"{first['level']} First 7 steps {first['count']} {first['coverage']:.0%}" in page


def test_every_page_fits_a_phone_and_keeps_names_as_text(site):
    places = [("", {}), ("/changes", {}), ("/overrides", {"author": MARKUP}), ("/overrides", {})]
    places += [
        ("/total", {}),
        ("/total", {"by": "series"}),
        ("/total", {"level": "region", "id": MARKUP}),
        ("/report", {}),
    ]
    places += [("/series", {"id": store}) for store in STORES[1:]]
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": FRAME_ON_A_PHONE, "height": 800})
        for path, query in places:
            tab.set_content(site.source(path, **query))
            width = tab.evaluate("document.documentElement.scrollWidth")
            assert (width, tab.locator("img").count()) == (FRAME_ON_A_PHONE, 0), path


def test_no_page_adds_one_target_to_another(shop, monkeypatch):
    monkeypatch.setattr(app, "_store", lambda store=shop.store: store)
    monkeypatch.setitem(app.app.dependency_overrides, access.Reader, Anyone)
    rows = sales().assign(revenue=lambda rows: 1000 * rows["units"])
    plan(shop, ("north", day(197), day(199), None, 2, "fair", "Bo"))
    shop.deliver(rows).configure(target=["units", "revenue"], hierarchy=[[]], overrides="overrides.csv")
    shop.do("run", at=197)
    shop.do("forecast", at=200)
    client = TestClient(app.app)

    def text(path, **query):
        return Page(client.get(f"/pipelines/sales{path}", params=query).raise_for_status().text).text

    assert "Start from the top, and go down to any series. units revenue" in text("")
    assert client.get("/pipelines/sales/total").status_code == 404
    assert "The sum of units over 4 series" in text("/total", level="target", id="units")
    assert "Forecast of revenue by" in text("/series", id=["north", "revenue"])
    assert re.search(r"Bo 6 \S \S .\d", text("/overrides"))
    shared = shop.forecast[shop.forecast["step"] <= 4].groupby("target")["mean"].sum()
    for target, total in shared.items():
        assert reads_as("to {} Series in both", text("/changes").partition(f"{target} All series together")[2], total)
