import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forecasting.errors import DataRefused
from forecasting.ingest.values.numbers import Numbers, code_of
from tests.ingest.reading import NAN, days, read, same, series


def numbers(*cells, separator=",", **keys):
    return read(series(days(len(cells)), cells).to_csv(index=False, sep=separator), **keys)


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1.234", "0.500"], ";", [1.234, 0.5]),
        (["1.234", "2,5"], ";", [1234, 2.5]),
        (["1.234", "1.234.567"], ",", [1234, 1234567]),
        (["1,234", "987"], ",", [1234, 987]),
        (["1.234", "987"], ";", [1234, 987]),
        (["1,23,456.5", "1'000"], ",", [123456.5, 1000]),
        (["12 %", "3,5 €", "4-", "1E+3", "+2"], ";", [12, 3.5, -4, 1000, 2]),
        (["TRUE", "no"], ",", [1, 0]),
        (["1", "n/a", "...", "-", "2"], ",", [1, NAN, NAN, NAN, 2]),
    ],
)
def test_a_column_is_read_the_one_way_that_fits_all_of_it(cells, separator, expected):
    found = numbers(*cells, separator=separator)
    same(found.values, expected)
    assert found.set_aside == 0


@pytest.mark.parametrize(
    ("cells", "separator"), [(["1,234", "2,500"], ","), (["1.234", "2.500"], ";"), (["1.234", "987"], ",")]
)
def test_a_mark_that_nothing_settles_is_refused_until_declared(cells, separator):
    with pytest.raises(DataRefused, match="set decimal"):
        numbers(*cells, separator=separator)
    decimal = cells[0][1]
    assert numbers(*cells, separator=separator, source={"uri": "x", "decimal": decimal}).values[0] == 1.234


def test_a_later_file_settles_an_earlier_one():
    same(read(["date,y\n2024-01-01,1.234\n", 'date,y\n2024-01-02,"2,5"\n']).values, [1234, 2.5])


def test_infinity_words_and_sentinels_are_missing_and_counted():
    found = numbers("1", "inf", "-99.0", "closed", "#REF!", "2", "3", "4", missing_values=[-99, "Closed"])
    same(found.values, [1, NAN, NAN, NAN, NAN, 2, 3, 4])
    assert found.repairs == {"not_finite": 1, "missing_values": 2, "unreadable_value": 1}
    assert found.split.set_aside["row"].tolist() == ["date=2024-01-05, y=#REF!", "date=2024-01-02, y=inf"]


def test_a_covariate_is_text_only_if_it_has_more_words_than_numbers():
    rows = series(
        days(6), holiday=list("000ab0"), price=["1.5", "tbd", "2", "3", "4", "5"], event=["", "", "fair", "", "", ""]
    )
    panel = read(rows, past=["holiday", "price", "event"]).panel
    assert panel.categorical == {"holiday", "event"}
    same(panel.past["holiday"][0], [code_of(text) for text in "000ab0"])
    same(panel.past["price"][0], [1.5, NAN, 2, 3, 4, 5])
    same(panel.past["event"][0, 1:3], [code_of(""), code_of("fair")])


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_amounts_survive_any_way_of_grouping_them(cents, marks):
    reader = Numbers("amount")
    values = reader.read(pa.array([f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]))[0]
    assert reader.settle()
    same(values, [n / 100 for n in cents])


@pytest.mark.parametrize("word", ["T", "N", "yes"])
@pytest.mark.parametrize("files", [1, 4])
def test_a_truth_value_among_measurements_is_unreadable(word, files):
    rows = series(days(4), [word, "0", "2.5", "3"])
    found = read([rows] if files == 1 else [rows[n : n + 1] for n in range(4)])
    same(found.values, [NAN, 0, 2.5, 3][-found.panel.length :])
    assert found.repairs == {"unreadable_value": 1}


def test_letters_are_truth_values_only_where_there_are_no_numbers():
    same(numbers("T", "F", "Y", "N").values, [1, 0, 1, 0])
    same(numbers("0", "T", "0", "1").values, [0, NAN, 0, 1])
    same(numbers("0", "TRUE", "false", "1").values, [0, 1, 0, 1])


def test_a_value_keeps_its_number_under_a_flag():
    found = numbers("1950 e", "1.5 bp", ": c", "7*", "8 (p)", "9E", "3 k", "2 B", "4")
    same(found.values, [1950, 1.5, NAN, 7, 8, 9, NAN, NAN, 4])
    assert found.repairs == {"unreadable_value": 2}


@pytest.mark.parametrize("labels", ["0000a0", "0000n0", ["1 b", "2 b"] * 3])
def test_one_label_beside_one_number_is_not_lost(labels):
    panel = read(series(days(6), event=list(labels)), past="event").panel
    same(panel.past["event"][0], [code_of(text) for text in labels])


@pytest.mark.parametrize(
    ("areas", "expected"),
    [
        (["100", "tbd"], [100, NAN]),
        (["100", "250", "not open yet"], [100, 250, NAN]),
        (["10", "11", "12A"], ["10", "11", "12A"]),
    ],
)
def test_a_word_among_static_numbers_is_missing_unless_they_are_codes(areas, expected):
    rows = pd.concat([series(days(3), shop=n, area=area) for n, area in enumerate(areas)])
    assert read(rows, id="shop", static="area").panel.static["area"].tolist() == pytest.approx(expected, nan_ok=True)


def test_decimal_commas_in_one_column_cast_doubt_on_the_points_of_another():
    with pytest.raises(DataRefused, match="set decimal"):
        read("date\ty\tprice\n2024-01-01\t1.234\t2,5\n2024-01-02\t2.500\t3\n")


def test_a_file_with_the_other_decimal_mark_is_refused_but_not_one_such_value():
    history = series(days(30), 1.5)
    with pytest.raises(DataRefused, match="but part of the data has ',', as in '2,5'"):
        read([history, "date;y\n2024-01-31;2,5\n2024-02-01;1,125\n2024-02-02;3,5\n"])
    assert read(pd.concat([history, series(["2024-01-31"], ["2,5"])])).repairs["unreadable_value"] == 1
