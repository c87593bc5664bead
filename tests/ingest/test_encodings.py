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
    "Köln", "Málaga,A Coruña", "Århus,Tromsø", "Besançon,Orléans", "São Paulo", "°C", "£5", "€", "Forlì",
    "Ærø", "½ kg", "Ísafjörður,Þórshöfn", "Crème brûlée", "Müller®", "Škoda", "Liège", "Niño", "Malmö,Umeå,Växjö",
    "Genève,Cádiz", "Città,Zürich,Coruña,Crème,Setúbal,Søndre", "España", "Nîmes",
]  # fmt: skip


@pytest.mark.parametrize("names", WESTERN)
def test_windows_1252_needs_no_option(names):
    assert ids(saved(names.split(","), "cp1252")) == set(names.split(","))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_needs_no_option(encoding):
    assert ids(saved(["Łódź", "東京"], encoding)) == {"Łódź", "東京"}


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Łódź", "cp1250"),
        ("Łódź,Kraków,Gdańsk", "cp1250"),
        ("Plzeň,Brno", "cp1250"),
        ("İzmir,Eskişehir", "cp1254"),
        ("東京,大阪,名古屋", "shift_jis"),
        ("Москва,Казань", "cp1251"),
        ("北京,上海", "gbk"),
        ("서울,부산", "euc_kr"),
        ("Győr,Pécs", "cp1250"),
        ("µg/m³", "cp1252"),
        ("Sørlandet,Málaga,Belém,Zürich", "cp1252"),
    ],
)
def test_an_encoding_that_is_a_guess_is_refused_until_declared(names, encoding):
    data = saved(names.split(","), encoding)
    with pytest.raises(DataRefused, match="set 'encoding'"):
        ids(data)
    assert ids(data, source={"uri": "x", "encoding": encoding}) == set(names.split(","))


def test_an_accent_far_down_a_file_is_seen():
    filler = "a,2024-01-01,1\n" * 700_000
    assert ids(f"shop,date,y\n{filler}Köln,2024-01-02,1\na,2024-01-02,1\n".encode("cp1252")) == {"a", "Köln"}


def test_later_exports_are_read_by_the_encoding_of_the_first(tmp_path):
    def passes(day, names, encoding, separator=","):
        rows = sales(day, 3).assign(note=names[-1]).replace({"shop0": names[0]})
        rows.to_csv(tmp_path / "sales.csv", index=False, encoding=encoding, sep=separator)
        return not pass_gate(make_run(tmp_path, day)).accepted

    assert passes(120, ["Málaga", "Köln Besançon"], "cp1252")
    assert passes(121, ["Málaga"], "utf-8", ";")
    assert passes(122, ["Málaga", "Sørlandet Belém Zürich m³"], "cp1252", "\t")
