"""Public holidays as a future covariate."""

import numpy as np

from forecasting.panel.calendar import DAY, to_wall
from forecasting.panel.grid import Grid


def holidays_in(place: str, grid: Grid, periods: int) -> np.ndarray:
    """How many public holidays each of the grid's first `periods` touches, by the local date."""
    import holidays

    starts, ends = grid.bounds(np.arange(periods))
    first, last = ((to_wall(times, grid.calendar.zone) // DAY).astype("M8[D]") for times in (starts, ends - 1))
    country, _, subdivision = place.partition("-")
    years = range(first[0].item().year, last[-1].item().year + 1)
    days = np.array(sorted(holidays.country_holidays(country, subdiv=subdivision or None, years=years)), "M8[D]")
    return (np.searchsorted(days, last, "right") - np.searchsorted(days, first)).astype(np.float64)
