import numpy as np
import pandas as pd
import pytest

from tests.feeds import deliver, make_run, pass_gate, sales


@pytest.mark.parametrize(
    ("rows_every", "keys"),
    [
        ("D", {}),
        ("h", {}),
        ("W-MON", {}),
        ("MS", {}),
        ("D", {"aggregate": "sum"}),
        ("15min", {"aggregate": "sum", "frequency": "h"}),
        ("h", {"aggregate": "sum", "frequency": "D"}),
        ("D", {"aggregate": "sum", "frequency": "W"}),
        ("D", {"aggregate": "sum", "frequency": "MS"}),
    ],
)
def test_rows_of_a_period_that_is_not_over_are_no_fault(tmp_path, rows_every, keys):
    times = pd.date_range(end="2026-05-31", periods=900 if "frequency" in keys else 60, freq=rows_every)
    rows = pd.concat([pd.DataFrame({"shop": shop, "date": times}) for shop in "abc"])
    rows["units"] = np.random.default_rng(0).integers(90, 110, len(rows))
    now = times[-3] + pd.Timedelta(minutes=5)
    for table in (rows[rows.date < times[-3]], rows[rows.date <= now], rows):
        table.to_csv(tmp_path / "sales.csv", index=False)
        validation = pass_gate(make_run(tmp_path, keys=keys, as_of=now.tz_localize("UTC").to_pydatetime()))
        assert validation.passed
        assert "after_origin" not in validation.repairs


@pytest.mark.parametrize("blank_days", [1, 3])
def test_blank_rows_of_most_series_pass_and_the_horizon_counts_from_them(tmp_path, blank_days):
    deliver(tmp_path, sales(120), 120)
    rows = sales(120 + blank_days)
    rows.loc[(rows.index >= len(sales(120))) & (rows.shop > "shop1"), "units"] = np.nan
    validation = deliver(tmp_path, rows, 120 + blank_days)
    assert validation.passed
    assert not validation.stale
