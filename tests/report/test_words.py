from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from forecasting.report import words


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (0.012345, "0.0123"),
        (2.5, "2.50"),
        (1234567.8, "1,234,568"),
        (float("nan"), words.DASH),
        (None, words.DASH),
    ],
)
def test_numbers_keep_three_digits(value, text):
    assert words.number(value) == text


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((1013.15, 1013.25, 1013.34, 1013.44), "1,013.15 1,013.25 1,013.34 1,013.44"),
        ((95.26, 103.4, 110.9), "95.3 103 111"),
        ((1013.25, 1013.25 + 1e-9, None, np.nan), f"1,013 1,013 {words.DASH} {words.DASH}"),
        ((0, 0, 0.00012, 3), "0 0 0.000120 3.00"),
        ((2.0004e15, 2.0009e15), "2.0004e+15 2.0009e+15"),
    ],
)
def test_close_numbers_get_more_digits(values, text):
    assert " ".join(words.number(value, words.digits_apart(values)) for value in values) == text


def test_two_values_that_differ_by_more_than_rounding_never_read_the_same():
    random = np.random.default_rng(0)
    for _ in range(2000):
        one = random.choice([-1, 1]) * 10 ** random.uniform(-8, 15)
        other = one * (1 + 10 ** random.uniform(-5.9, 0))
        digits = words.digits_apart((one, other))
        assert words.number(one, digits) != words.number(other, digits) and digits <= 8


@pytest.mark.parametrize(
    ("time", "zone", "text"),
    [
        (datetime(2024, 7, 3, 5, tzinfo=ZoneInfo("Europe/Zurich")), None, "3 Jul 2024, 05:00 UTC+02"),
        (datetime.fromisoformat("2024-07-03T05:00+02:00"), None, "3 Jul 2024, 05:00 UTC+02"),
        (datetime.fromisoformat("2024-07-03T03:00Z"), "Europe/Zurich", "3 Jul 2024, 05:00 UTC+02"),
        (datetime.fromisoformat("2024-07-03T03:00Z"), "America/St_Johns", "3 Jul 2024, 00:30 UTC\N{MINUS SIGN}02:30"),
        (datetime.fromisoformat("2024-07-03T03:00Z"), None, "3 Jul 2024, 03:00 UTC"),
        (datetime.fromisoformat("2024-07-03T03:00"), "Europe/Zurich", "3 Jul 2024, 03:00"),
    ],
)
def test_a_zone_is_always_written_as_its_offset(time, zone, text):
    assert words.moment(time, zone=zone) == text


@pytest.mark.parametrize(
    ("days", "text"),
    [(7.02, "7 days"), (31, "1 month"), (12 * 30.4, "1 year"), (3.5, "3.5 days"), (1 / 96, "15 minutes")],
)
def test_durations_take_the_unit_that_fits(days, text):
    assert words.duration(timedelta(days=days)) == text


@pytest.mark.parametrize(
    ("error", "other", "text"),
    [
        (0.7, 1, "30% less error than"),
        (1.2, 1, "20% more error than"),
        (9, 1, "9 times the error of"),
        (0, 0, "the same error as"),
        (1, 0, "more error than"),
        (None, 1, "an error that could not be compared with"),
    ],
)
def test_errors_are_compared_in_words(error, other, text):
    assert words.against(error, other) == text
