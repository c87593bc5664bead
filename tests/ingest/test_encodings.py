"""Ids come out as they were written, or the data is refused with the key to set."""

import pytest

from forecasting.errors import DataRefused
from tests.feeds import make_run, pass_gate, sales
from tests.ingest.reading import days, read, shops


def saved(names, encoding, start="2024-01-01"):
    return shops(names, days(5, start)).to_csv(index=False).encode(encoding)


def ids(data, **keys):
    return set(read(data, id="shop", **keys).panel.ids["shop"])


WESTERN = [
    "Köln", "Málaga,A Coruña", "Århus,Tromsø", "Besançon,Orléans", "São Paulo", "µg/m³", "°C", "£5", "€", "Forlì",
    "Ærø", "½ kg", "Ísafjörður,Þórshöfn", "Crème brûlée", "Müller®", "Škoda", "Liège", "Niño", "Malmö,Umeå,Växjö",
    "Genève,Cádiz", "Città,Zürich,Coruña,Crème,Setúbal,Søndre", "Sørlandet,Málaga,Belém,Zürich", "España", "Nîmes",
]  # fmt: skip


@pytest.mark.parametrize("names", WESTERN)
def test_windows_1252_needs_no_option(names):
    assert ids(saved(names.split(","), "cp1252")) == set(names.split(","))


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Łódź,Kraków,Gdańsk", "cp1250"),
        ("東京,大阪,名古屋", "shift_jis"),
        ("Москва,Казань", "cp1251"),
        ("北京,上海", "gbk"),
        ("서울,부산", "euc_kr"),
        ("Łódź,東京", "utf-16-le"),
        ("Łódź,東京", "utf-32"),
    ],
)
def test_an_encoding_that_is_plain_to_see_needs_no_option(names, encoding):
    assert ids(saved(names.split(","), encoding)) == set(names.split(","))


@pytest.mark.parametrize(
    ("names", "encoding"),
    [("Łódź", "cp1250"), ("Gdańsk", "cp1250"), ("Plzeň,Brno", "cp1250"), ("İzmir,Eskişehir", "cp1254")],
)
def test_an_encoding_in_doubt_is_refused_until_declared(names, encoding):
    data = saved(names.split(","), encoding)
    with pytest.raises(DataRefused, match="set 'encoding'"):
        ids(data)
    assert ids(data, source={"uri": "x", "encoding": encoding}) == set(names.split(","))


def test_files_are_judged_together_and_utf_8_stays_utf_8():
    files = [saved(["Gdańsk"], "cp1250"), saved(["Łódź", "Wrocław"], "cp1250"), saved(["Łódź"], "utf-8", "2024-01-06")]
    assert ids(files) == ids(files[::-1]) == {"Gdańsk", "Łódź", "Wrocław"}


def test_an_accent_far_down_a_file_is_seen():
    filler = "a,2024-01-01,1\n" * 700_000
    assert ids(f"shop,date,y\n{filler}Köln,2024-01-02,1\na,2024-01-02,1\n".encode("cp1252")) == {"a", "Köln"}


def test_later_exports_are_read_by_the_encoding_of_the_first(tmp_path):
    def passes(day, names, encoding, separator=","):
        rows = sales(day, 3).assign(note=names[-1]).replace({"shop0": names[0]})
        rows.to_csv(tmp_path / "sales.csv", index=False, encoding=encoding, sep=separator)
        return not pass_gate(make_run(tmp_path, day)).accepted

    assert passes(120, ["Gdańsk", "Wrocław Łódź"], "cp1250")
    assert passes(121, ["Gdańsk"], "utf-8", ";")
    assert passes(122, ["Gdańsk"], "cp1250", "\t")
