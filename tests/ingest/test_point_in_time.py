import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from tests.ingest.reading import NAN, bytes_of, days, read, same, series, shops

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)


def releases():
    """Each day's value comes out at six the next morning, and is revised by 100 two days later."""
    first = series(days(10), known=days(10) + DAY + 6 * HOUR)
    return pd.concat([first, first.assign(y=first.y + 100, known=first.known + 2 * DAY)])


def test_a_run_sees_the_revisions_made_by_its_as_of():
    same(read(releases(), available_at="known", as_of="2024-01-06 07:00").values, [101, 102, 103, 4, 5])
    same(read(releases(), available_at="known", as_of="2024-01-06 05:00").values, [101, 102, 3, 4])


@pytest.mark.parametrize("as_of", ["2024-01-11 07:00", "2025-01-01"])
def test_a_cutoff_sees_what_a_run_saw_then(as_of):
    panel = read(releases(), available_at="known", as_of=as_of).panel
    same(panel.target[0, :5], [101, 102, 103, 104, 105])
    same(panel.known_at(5).target[0], [101, 102, 103, 4, 5])
    same(panel.known_at(10).target, panel.target)


def test_weather_forecasts_are_seen_as_they_were_issued():
    issues = [(day + lead * DAY, day + 18 * HOUR, 10 * day.day + lead) for day in days(8) for lead in (1, 2)]
    weather = pd.DataFrame(issues, columns=["date", "issued", "heat"])
    panel = read(shops("ab", days(8)), weather, id="shop", future="heat", available_at="issued").panel
    same(panel.known_at(4).future["heat"][1], [11, 11, 21, 31, 41, 42])
    same(panel.select(np.array([1])).known_at(8).future["heat"][0, 8:], [81, 82])


def test_events_that_arrive_late_add_to_their_day():
    rows = series(days(4), 1, known=days(4) + 12 * HOUR)
    late = rows[:1].assign(y=5, known=pd.Timestamp("2024-01-03 12:00"))
    panel = read(pd.concat([rows, late]), available_at="known", aggregate="sum").panel
    same(panel.known_at(2).target[0], [1, 1])
    same(panel.known_at(3).target[0], [6, 1, 1])


def test_a_value_that_came_late_is_missing_at_the_cutoffs_before():
    rows = series(days(9), known=days(9) + 12 * HOUR)
    rows.loc[1, "known"] += 3 * DAY
    panel = read(rows, available_at="known").panel
    same(panel.known_at(4).target[0], [1, NAN, 3, 4])
    same(panel.known_at(5).target[0], [1, 2, 3, 4, 5])


def test_versions_of_the_same_moment_must_agree():
    rows = releases()
    with pytest.raises(DataRefused, match="different values of 'y' for the series at 2024-01-01"):
        read(pd.concat([rows, rows[:1].assign(y=0)]), available_at="known")


@pytest.mark.parametrize(
    "keys",
    [{"fill": "interpolate"}, {"fill": "forward"}, {"aggregate": "sum"}, {"mask": {"column": "heat", "above": 0.9}}],
)
def test_no_value_after_a_cutoff_changes_what_is_known_at_it(keys):
    random = np.random.default_rng(0)
    rows = shops("abc", days(60)).assign(y=random.random(180), heat=random.random(180)).sample(frac=0.9, random_state=0)
    changed = rows.copy()
    changed.loc[rows.date > "2024-02-09", ["y", "heat"]] *= 0.5
    before, after = (read(table, id="shop", past="heat", **keys).panel for table in (rows, changed))
    assert bytes_of(before.known_at(40)) == bytes_of(after.known_at(40))
    assert bytes_of(before.known_at(42)) != bytes_of(after.known_at(42))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("how", ["last", "max", "sum"])
def test_every_cutoff_agrees_with_a_slow_and_obvious_reading(seed, how):
    random = np.random.default_rng(seed)
    times = days(24, freq="12h")
    rows = pd.concat(
        [
            shops("ab", times, known=times + HOUR),
            *[shops("ab", times).sample(20, random_state=seed + n) for n in range(2)],
        ]
    )
    later = rows.date + 2 * HOUR + pd.to_timedelta(random.permutation(len(rows)) * 70, "min")
    rows = rows.assign(known=rows.known.mask(rows.known.isna(), later), y=random.integers(0, 99, len(rows)))
    panel = read(rows, id="shop", available_at="known", aggregate=how, frequency="D").panel
    for cutoff in range(1, 12):
        end = times[0] + cutoff * DAY
        seen = rows[(rows.known <= end) & (rows.date < end)].sort_values(["date", "known"])
        seen = seen if how == "sum" else seen.drop_duplicates(["shop", "date"], keep="last")
        same(panel.known_at(cutoff).target, seen.groupby(["shop", seen.date.dt.day]).y.agg(how).unstack())
