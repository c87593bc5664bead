"""The values of the keys `holidays` and `exclude`."""

import re
from datetime import date, datetime
from typing import Annotated

from pydantic import BeforeValidator

from forecasting.config.sections import Column, Section
from forecasting.errors import suggest


def known_place(place: str) -> str:
    """A country code, with a subdivision if any, as the holidays package spells it. Raises ValueError for others."""
    import holidays

    country, _, subdivision = place.partition("-")
    country = country.upper()
    try:
        known = holidays.country_holidays(country if re.fullmatch("[A-Z]{2,3}", country) else "?").subdivisions
    except NotImplementedError:
        raise ValueError(f"unknown country '{country}'. Use an ISO code such as FR, GB or US-NY.") from None
    parts = {part.upper(): f"{country}-{part}" for part in known} | {"": country}
    if subdivision.upper() not in parts:
        raise ValueError(f"unknown subdivision '{place}'. {suggest(place, parts.values())}")
    return parts[subdivision.upper()]


class CountryColumn(Section):
    """Each series keeps the holidays of its own country."""

    column: Column
    """The column that holds the country's code, which is constant per series."""


def _holidays(value: object) -> object:
    if value is None or isinstance(value, CountryColumn):
        return value
    if isinstance(value, dict):
        if list(value) != ["column"] or not isinstance(value["column"], str | int) or value["column"] == "":
            raise ValueError("name the column that holds each series' country, as in {column: country}")
        return value
    if isinstance(value, str) and len(codes := re.findall(r"[^\s,;]+", value)) > 1 and all(map(str.isupper, codes)):
        raise ValueError(f"give several countries as a list: [{', '.join(codes)}].")
    places = sorted({known_place(str(place)) for place in (value if isinstance(value, list | tuple) else [value])})
    return places if len(places) > 1 else next(iter(places), None)


def _moment(value: object) -> str:
    """As ISO text: a date alone if it has no time of day."""
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value))
    except ValueError:
        raise ValueError(f"'{value}' is not a date. Write it as 2020-03-01, or 2020-03-01 14:00.") from None
    if moment.tzinfo:
        raise ValueError(f"write '{value}' without an offset: it is read in the pipeline's time zone")
    return moment.isoformat().removesuffix("T00:00:00")


def _stretches(value: object) -> object:
    if value is None:
        return ()
    if not isinstance(value, list | tuple) or any(
        not isinstance(pair, list | tuple) or len(pair) != 2 for pair in value
    ):
        raise ValueError("give a list of first and last dates, as in [[2020-03-01, 2020-06-30]]")
    stretches = sorted((_moment(first), _moment(last)) for first, last in value)
    for first, last in stretches:
        if first[: len(last)] > last:
            raise ValueError(f"the stretch from {first} to {last} ends before it starts")
    return stretches


Holidays = Annotated[str | tuple[str, ...] | CountryColumn | None, BeforeValidator(_holidays)]
Stretches = Annotated[tuple[tuple[str, str], ...], BeforeValidator(_stretches)]
