"""Public holidays, by name and as a future covariate."""

from collections import defaultdict
from datetime import date
from functools import lru_cache

import numpy as np

from forecasting.panel.calendar import DAY, to_wall
from forecasting.panel.grid import Grid

DAY_IN_LIEU = "Day off in lieu"
"""The name of every day off that stands in for a holiday on a weekend."""


def holidays_in(places: str, grid: Grid, periods: int) -> np.ndarray:
    """How many public holidays each of the grid's first `periods` touches, by the local date."""
    starts, ends = grid.bounds(np.arange(periods))
    first, last = (to_wall(times, grid.calendar.zone) // DAY for times in (starts, ends - 1))
    named = named_holidays(places, year_of(first[0]), year_of(last[-1]))
    days = np.unique([day for days in named.values() for day in days])
    return (np.searchsorted(days, last, "right") - np.searchsorted(days, first)).astype(np.float64)


def year_of(day: int) -> int:
    """Of a day since 1970."""
    return 1970 + int(np.datetime64(int(day), "D").astype("M8[Y]").astype(np.int64))


@lru_cache(maxsize=1024)
def named_holidays(places: str, first_year: int, last_year: int) -> dict[str, np.ndarray]:
    """The days since 1970 of each holiday, by its English name. `places` are joined by commas."""
    import holidays

    found: dict[str, set[date]] = defaultdict(set)
    for place in filter(None, places.split(",")):
        country, _, subdivision = place.partition("-")
        # Without a language, the names would follow the machine's locale.
        own = holidays.country_holidays(country)
        language = "en_US" if "en_US" in own.supported_languages else own.default_language
        years = range(first_year, last_year + 1)
        actual, observed = (
            holidays.country_holidays(country, subdivision or None, years, observed=moved, language=language)
            for moved in (False, True)
        )
        for day in observed.keys() | actual.keys():
            for name in actual.get_list(day) if day in actual else [DAY_IN_LIEU]:
                found[name.removesuffix(" (estimated)")].add(day)
    return {name: np.array(sorted(days), "M8[D]").astype(np.int64) for name, days in sorted(found.items())}
