"""Figures, times and search, as a person reads them."""

import html
import re
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from forecasting.state.plain_text import plain
from tests.plugins.sites import LATE_STATIONS, STATIONS
from tests.report.pages import Page

FIGURES = ["mean", "p5", "p10", "p37", "p50", "p90", "p97_5"]


def table(source, name):
    """The texts of the cells of the table with this class, by row."""
    rows = re.search(rf'<table class="{name}[^"]*">(.*?)</table>', source, re.S)[1].split("<tr>")[1:]
    return [[Page(cell).text for cell in re.split("<t[dh][^>]*>", row)[1:]] for row in rows]


def assert_shows(rows, published):
    shown = np.array([[float(cell.replace(",", "")) for cell in row[-len(FIGURES) :]] for row in rows[1:]])
    assert rows[0][-len(FIGURES) + 1 :] == FIGURES[1:]
    assert (np.diff(shown[:, 1:]) > 0).all()
    width = (published["p90"] - published["p10"]).min()
    assert shown == pytest.approx(published[FIGURES].to_numpy(), abs=width / 20)


def test_every_quantile_is_shown_with_the_digits_that_tell_them_apart(hourly):
    series, total, totals = hourly.source("/series", id="Genève"), hourly.source("/total"), hourly.tables["totals"]
    assert_shows(table(series, "values"), hourly.now.query("station == 'Genève'"))
    assert_shows(table(series, "totals"), totals.query("station == 'Genève' and span == '3'"))
    assert_shows(table(total, "values"), totals.query("level == 'total' and span == 'step'"))
    assert_shows(table(total, "totals"), totals.query("level == 'total' and span == '3'"))


def test_figures_that_are_compared_do_not_read_the_same(hourly):
    for page in (hourly.text("/series", id="Gießen"), hourly.text("/total")):
        arrived, expected = re.search(
            r"came in at (\S+) on average, where the last run expected (\S+)\.", page
        ).groups()
        assert arrived != expected
    for name, path in (("matches", ""), ("parts breakdown", "/total")):
        first, *_, last = table(hourly.source(path), name)[1:]
        assert first[1] != last[1]


def test_all_times_are_on_the_pipelines_clock_in_one_notation(hourly):
    times = [row[0] for row in table(hourly.source("/series", id="Genève"), "values")[1:]]
    assert times[2:6] == [
        f"27 Oct 2024, {time}" for time in ("00:00 UTC+02", "01:00 UTC+02", "02:00 UTC+02", "02:00 UTC+01")
    ]
    assert "as of 26 Oct 2024, 22:00 UTC+02, from data up to 26 Oct 2024, 21:00 UTC+02" in hourly.text("/total")
    for path, query in (("", {}), ("/series", {"id": "Genève"}), ("/total", {}), ("/changes", {})):
        page = Page(re.sub(r"<svg.*?</svg>\s*(?=</div>)", "", hourly.source(path, **query), flags=re.S)).text
        zones = re.findall(r"\d \w{3} \d{4}(?:, \d\d:\d\d (\S{6}))?", page)
        assert zones and set(zones) <= {"UTC+01", "UTC+02"}, page
        assert page.endswith("Times are in Europe/Zurich.")


def test_days_have_no_time_of_day(planned):
    assert "as of 26 Jun 2024, 00:00 UTC+09, from data up to 25 Jun 2024." in planned.text("/series", id="150")
    assert "Each overridden period since 24 Jun 2024, as" in planned.text("/overrides")


def every_page(site, **query):
    """The names on each page that `Next` leads to."""
    source = site.source("", **query)
    yield re.findall(r'<td class="name"><a [^>]*>([^<]*)', source)
    if link := re.search('href="([^"]*)">Next', source):
        yield from every_page(site, **parse_qs(urlsplit(html.unescape(link[1])).query))


def test_paging_reaches_every_match_once_and_keeps_the_search(hourly):
    pages = list(every_page(hourly, q="zurich"))
    assert [len(page) for page in pages] == [12, 12, 3] and pages[0][0] == "Zürich"
    assert sorted(name for page in pages for name in page) == sorted(STATIONS[:27])
    assert {name for page in every_page(hourly, q="zurich", status="late") for name in page} == set(LATE_STATIONS)
    assert "25 to 27 of 27 Previous" in hourly.text("", q="zurich", page=99)


def test_the_search_keeps_the_filter_and_the_filter_keeps_the_search(hourly):
    source = hourly.source("", q="zurich", status="late")
    assert re.findall(r'<input [^>]*name="(\w+)" value="(\w+)"', source) == [("q", "zurich"), ("status", "late")]
    assert '?q=zurich&amp;status=ok#series"' in source and re.search('aria-current="true">13 late', source)
    assert "No late series matches." in hourly.text("", q="geneve", status="late")


@pytest.mark.parametrize(
    ("typed", "name"), [("GENEVE", "Genève"), ("Gene\u0300ve", "Genève"), ("lodz", "Łódź"), ("giessen", "Gießen")]
)
def test_a_name_is_found_without_its_accents(hourly, typed, name):
    assert list(every_page(hourly, q=typed)) == [[name]]


def test_plain_text_drops_accents_and_keeps_the_marks_of_other_scripts():
    assert plain("İzmir Tromsø Cœur Việt ΑΘΉΝΑ") == "izmir tromso coeur viet αθηνα"
    assert plain("ガス") != plain("カス") and plain("किम") != plain("कम")
