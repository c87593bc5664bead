from datetime import timedelta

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
