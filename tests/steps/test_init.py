"""What `init` says beside its draft."""

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.pipeline import load_pipeline
from forecasting.steps.init import write_pipeline_file
from tests.feeds import sales
from tests.ingest.reading import read


def drafted(folder, files):
    """The pipeline, and its comments as one line."""
    for name, rows in files.items():
        (path := folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(path, index=False)
    path = write_pipeline_file(str(folder / "data"), folder / "draft.yaml")
    comments = (line.lstrip("# ") for line in path.read_text().splitlines() if line.startswith("#"))
    return load_pipeline(path), " ".join(comments)


def test_every_column_gets_a_role_or_a_remark(tmp_path):
    rows = sales(60, 3)
    rows = rows.assign(
        easter_day=(rows.date == "2026-02-01") * 1, month=rows.date.dt.month, temp_min=rows.index % 7 - 2.5,
        price=rows.index % 5, currency="EUR", remark=np.resize(list("abcd"), 180), empty="", name=rows.shop + "!",
        loaded="2026-03-02", **{f"x{n}": rows.index % (n + 4) + 0.5 for n in range(20)},
    )  # fmt: skip
    pipeline, comments = drafted(tmp_path, {"sales.csv": rows})
    assert {"easter_day", "temp_min", "price"} <= set(pipeline.past)
    assert [name for name in rows if name not in pipeline.columns and repr(name) not in comments] == []
    assert "for want of future rows: 'easter_day', 'temp_min', 'price'" in comments


def test_a_name_in_a_remark_stays_text(tmp_path):
    names = ["a\naggregate: max", "b\r\ngap: 3", "c\u2028fill: zero", "d\x85csv: true", "e\x1b[2J {}"]
    pipeline, comments = drafted(tmp_path, {"sales.csv": sales(60, 3).assign(**dict.fromkeys(names, "same"))})
    assert (pipeline.aggregate, pipeline.gap, pipeline.fill, pipeline.csv) == (None, 0, None, False)
    assert all(repr(name) in comments for name in names)


def test_folders_name_the_series(tmp_path):
    files = {f"store={n}/part.csv": rows.drop(columns="shop") for n, (_, rows) in enumerate(sales().groupby("shop"))}
    pipeline, _ = drafted(tmp_path, files)
    assert (pipeline.id, pipeline.aggregate) == (("store",), None)


def test_numbers_name_the_series_where_nothing_else_does(tmp_path):
    rows = sales(60, 3).rename(columns={"shop": "branch", "units": "takings"})
    pipeline, _ = drafted(tmp_path, {"sales.csv": rows.assign(branch=rows.branch.str[-1])})
    assert (pipeline.id, pipeline.target, pipeline.aggregate) == (("branch",), "takings", None)


@pytest.mark.parametrize("target", ["units", "level"])
def test_series_that_nothing_tells_apart_are_not_merged(tmp_path, target):
    rows = sales(60, 3).rename(columns={"units": target})
    files = {f"{shop}.csv": part.drop(columns="shop") for shop, part in rows.groupby("shop")}
    pipeline, comments = drafted(tmp_path, files)
    assert pipeline.aggregate is None
    assert "In 60 of 60 periods, rows of one series differ" in comments
    with pytest.raises(DataRefused, match="aggregate"):
        read(pd.concat(files.values()), target=target)
