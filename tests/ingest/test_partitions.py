"""Columns that are written in the names of folders."""

import pytest

from forecasting.ingest.formats.partitions import path_columns
from forecasting.services.store.bucket import s3_client
from forecasting.steps.ingest import ingest
from forecasting.steps.validate import load_shard
from tests.feeds import make_run, sales

ROWS = sales(30, 1).drop(columns="shop")


def panel_of(folder, files, **keys):
    for name, rows in files.items():
        (path := folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_parquet(path) if path.suffix == ".parquet" else rows.to_csv(path, index=False)
    run = make_run(folder, 30, {"source": "data"} | keys)
    return load_shard(run, ingest(run), 0)


@pytest.mark.parametrize("file", ["part.parquet", "part.csv", "part.csv.gz"])
def test_equal_files_in_different_folders_are_different_series(tmp_path, file):
    panel = panel_of(tmp_path, {f"shop={shop}/year=2026/{file}": ROWS for shop in ("007", "New%20York")})
    assert panel.ids["shop"].tolist() == ["007", "New York"]
    assert panel.target.tolist() == [ROWS["units"].tolist()] * 2


def test_prefixes_on_s3_are_columns_too(tmp_path, s3):
    for shop in "ab":
        s3_client().put_object(Bucket=s3, Key=f"raw/shop={shop}/part.parquet", Body=ROWS.to_parquet())
    run = make_run(tmp_path, 30, {"source": f"s3://{s3}/raw/"})
    assert load_shard(run, ingest(run), 0).ids["shop"].tolist() == ["a", "b"]


def test_the_time_may_be_in_the_path_alone(tmp_path):
    files = {f"date={day:%F}/part.csv": sales(1, 2).drop(columns="date") for day in ROWS["date"]}
    assert panel_of(tmp_path, files).target.shape == (2, 30)


def test_a_file_that_is_delivered_on_two_days_counts_once(tmp_path):
    files = {f"loaded=2026-01-{day}/part.csv": ROWS for day in (30, 31)}
    assert panel_of(tmp_path, files, id=[], aggregate="sum").target.tolist() == [ROWS["units"].tolist()]


def test_a_column_in_the_file_comes_before_one_in_the_path(tmp_path):
    assert panel_of(tmp_path, {"shop=all/part.csv": sales(30, 2)}).ids["shop"].tolist() == ["shop0", "shop1"]


def test_only_folders_name_columns():
    assert path_columns("a=1/x/b=__HIVE_DEFAULT_PARTITION__/c=3.csv") == {"a": "1", "b": ""}
    assert path_columns("https://example.com/a=1/rows.csv") == {}
