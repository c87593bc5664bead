"""A damaged file is never shown as if it were whole, and costs only what needs it."""

import codecs
import io
from contextlib import contextmanager

import pandas as pd
import pyarrow.parquet as pq
import pytest

from forecasting.errors import ForecastingError
from forecasting.state.earlier_forecasts import file_of, previous_manifest, read_series_forecast
from forecasting.state.keys import Keys
from forecasting.state.published import require_latest


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]


def one_wrong_number(content):
    """The file still parses, and only a checksum can tell."""
    file = pq.ParquetFile(io.BytesIO(content))
    name = next(name for name in ("change", "mean", "base") if name in file.schema_arrow.names)
    groups = (file.metadata.row_group(group) for group in range(file.num_row_groups))
    for chunk in (group.column(file.schema_arrow.names.index(name)) for group in groups):
        content = flipped(content, chunk.data_page_offset + chunk.total_compressed_size - 2)
    return content


DAMAGES = pytest.mark.parametrize("damage", [one_wrong_number, lambda content: content[:-100], lambda content: b""])


@contextmanager
def damaged(site, key, damage):
    whole = site.store.read(key)
    site.store.write(key, damage(whole))
    try:
        yield
    finally:
        site.store.write(key, whole)


def key_of(site, table=None, earlier=False):
    latest = require_latest(site.store, site.name)
    return file_of(site.store, previous_manifest(site.store, latest) if earlier else latest, table).key


def test_the_csv_starts_with_the_mark_by_which_excel_knows_utf_8(hourly):
    content = hourly.get("/forecast.csv").content
    assert content.startswith(codecs.BOM_UTF8 + b'"station"') and content.count(codecs.BOM_UTF8) == 1
    assert pd.read_csv(io.BytesIO(content))["station"].tolist() == hourly.now["station"].tolist()


@DAMAGES
def test_a_damaged_newest_forecast_is_neither_served_nor_drawn(planned, damage):
    with damaged(planned, key := key_of(planned), damage):
        for download in ("/forecast.parquet", "/forecast.csv"):
            assert f"{key} does not match its checksum" in planned.text(download, 500)
        assert f"{key} is damaged" in planned.text("/series", 500, id="150")
        page = planned.text("")
    assert "The chart cannot be shown." in page and "0150" in page and "Promotion history" in page


@DAMAGES
def test_a_damaged_earlier_forecast_leaves_the_newest_on_the_page(planned, damage):
    with damaged(planned, key := key_of(planned, earlier=True), damage):
        page = planned.text("/series", id="150")
        assert f"{key} is damaged" in planned.text("/changes", 500)
    assert "The forecast as of 24 Jun 2024, 00:00 UTC+09 cannot be shown." in page and f"{key} is damaged" in page
    assert "The forecast's values" in page and "Why this forecast?" in page


@pytest.mark.parametrize(
    ("table", "earlier", "path", "lost"),
    [
        ("totals", False, "/series", "Totals over time"),
        ("explanations", False, "/series", "Why this forecast?"),
        ("scenarios", False, "/series", "What if?"),
        ("explanations", True, "/series", "What changed since the last run?"),
        ("scenarios", False, "/total", "What if?"),
        ("totals", True, "/total", "What changed since the last run?"),
    ],
)
def test_a_damaged_table_costs_only_its_section(planned, table, earlier, path, lost):
    sections = {"Totals over time", "What if?", "What changed since the last run?"}
    with damaged(planned, key := key_of(planned, table, earlier), one_wrong_number):
        page = planned.text(path, id=["150"] if path == "/series" else [])
    assert f"{key} is damaged" in page and lost not in page
    assert all(section in page for section in sections - {lost})


def test_damaged_records_and_stored_pages_are_named(planned):
    keys, latest = Keys("sales"), require_latest(planned.store, "sales")
    with damaged(planned, keys.published.manifest(previous_manifest(planned.store, latest).run), lambda _: b"{"):
        assert "The change since the last run cannot be shown." in planned.text("/series", id="150")
    with damaged(planned, keys.last_accuracy, lambda _: b"{"):
        page = planned.text("/overrides")
    assert "is corrupt" in page and "= 500" in page
    with damaged(planned, keys.training(latest.training).report, lambda _: b"\xff\xfe"):
        assert "is damaged" in planned.text("/report", 500)


def test_no_flipped_bit_in_a_forecast_shows_as_a_wrong_number(planned):
    entry = file_of(planned.store, require_latest(planned.store, "sales"))
    right, refused = read_series_forecast(planned.store, entry, ["150"]).rows, 0
    footer = pq.read_metadata(planned.store.address(entry.key)).serialized_size
    for position in range(0, entry.size - footer, 41):
        with damaged(planned, entry.key, lambda content, position=position: flipped(content, position)):
            try:
                pd.testing.assert_frame_equal(read_series_forecast(planned.store, entry, ["150"]).rows, right)
            except ForecastingError:
                refused += 1
    assert refused > 25
