"""A column of times, or the columns of their parts, read the one way that fits all of it."""

import json
import re
from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.ingest.values.column_evidence import ColumnReader
from forecasting.ingest.values.date_order import DateOrder, is_ambiguous, note_stretches
from forecasting.ingest.values.dates import FIRST_YEAR, LAST_YEAR, ORDERS, months_named, read_date, summary_lengths
from forecasting.ingest.values.text import as_text, cast_or_none, rewritten, to_codes
from forecasting.ingest.values.time_parts import assembled
from forecasting.panel.calendar import DAY, HOUR, MINUTE, NEVER, SECOND, Calendar, to_utc

_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "est": -5, "edt": -4, "pst": -8, "pdt": -7}
_CLOCK = (
    r"^(?P<date>.*?)(?:(?:[\s,_]+|t|,? at )(?P<hour>\d\d?)[:h](?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    rf"\pZ?(?P<half>[ap]\.?m\.?)? ?(?P<zone>{'|'.join(_ZONES)}|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)?)?$"
)
_SHAPES = (
    (r"^=?[\"']|[\"']$", ""),
    (r"^(\d+)\.0+$", r"\1"),
    (r"(\s\d\d?)\pZ?([ap]\.?m\.?)$", r"\1:00\2"),
    (r"^((?:19|20)\d\d[01]\d[0-3]\d)t?([0-2]\d)([0-5]\d)([0-5]\d)(z?)$", r"\1 \2:\3:\4\5"),
    (r"^((?:19|20)\d\d[01]\d[0-3]\d)t?([0-2]\d)([0-5]\d)$", r"\1 \2:\3"),
)
_DATE = r"\d{1,4}[./-]\d\d?[./-]\d{1,4}"
_INTERVALS = (
    r"(?i)^(.*?\d:\d\d.*?)(?: - | ?\x{2013} ?| to | bis |/).*\d:\d\d.*$",
    rf"(?i)^({_DATE}) ?(?:--?|\x{{2013}}|/|to|bis) ?{_DATE}$",
    r"(?i)^(.*\d) \((?:[a-z]{3,4}/?)+\)$",
)
"""Two times, two dates, and a time with the name of its local clock, as in `(CET/CEST)`. The group is what is kept."""
_DATE_AND_HOUR = (r"^((?:19|20)\d\d-?[01]\d-?[0-3]\d)[t ]?([0-2]\d)$", r"\1 \2:00")
_EPOCH = date(1970, 1, 1)
_EXCEL_EPOCH = (date(1899, 12, 30) - _EPOCH).days
_POSSIBLE = ((date(FIRST_YEAR, 1, 1) - _EPOCH).days * DAY, (date(LAST_YEAR, 12, 31) - _EPOCH).days * DAY)


_YES, _NO = "yes", "no"


class Times(ColumnReader):
    """Times come out as microseconds since 1970 in UTC. Those without an offset are in `zone`, else in UTC.

    The `known_order` of earlier data, one of ORDERS, holds wherever the dates fit it. Where years or quarters
    stand among the months that they sum up, only the shortest periods are times.
    """

    def __init__(
        self,
        names: Sequence[str],
        zone: str | None = None,
        date_format: str | None = None,
        known_order: str | None = None,
        known_calendar: Calendar | None = None,
    ) -> None:
        super().__init__()
        self.name = ", ".join(names)
        self._names, self._zone, self._format = names, zone, date_format
        self._known_order = None if known_order is None else list(ORDERS).index(known_order)
        self._known_period_days = known_calendar.span / DAY if known_calendar else None

    @property
    def order(self) -> str | None:
        """Which of ORDERS the dates are known to have; None while all have shown their order themselves."""
        order = int(self.choices["order"]) if "order" in self.choices else self._known_order
        return None if order is None else list(ORDERS)[order]

    def read(self, columns: Sequence[pa.Array], file: str = "the data") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's code; for each code the time, or NEVER, and the later time if the clocks show it twice."""
        codes, values = to_codes(columns[0]) if len(columns) == 1 else assembled(self._names, columns)
        wall, offset = self._wall_and_offset(values, codes, file)
        known = (_POSSIBLE[0] <= wall) & (wall <= _POSSIBLE[1])
        wall, aware = np.where(known, wall, 0), known & (offset != NEVER)
        self.evidence.note("time of day", count=(wall % DAY).any())
        # Midnights with an offset name days, and must not slip into the day before.
        aware &= aware.any() and self._has_times_of_day()
        zone = None if (aware | ~known).all() else self._zone
        first, second = (to_utc(wall, zone, early) for early in (True, False))
        # Where the clocks jump at midnight, the day still exists; other skipped times do not.
        skipped = (to_utc(wall, zone, skipped="NaT") == NEVER) & (wall % DAY != 0)
        if (first != second).any() and not self._has_times_of_day():
            second = first
        possible = known & (aware | ~skipped)
        first, second = (np.where(aware, wall - offset * aware, local) for local in (first, second))
        return codes, np.where(possible, first, NEVER), np.where(possible, second, NEVER)

    def _decide(self) -> dict[str, str]:
        spellings = self.evidence.union("spellings")
        order = DateOrder(self.name, spellings, self._known_order).settle(self.evidence, self._known_period_days)
        summaries = json.dumps(sorted(summary_lengths(spellings, order or 0)))
        choices = {"times of day": self._times_of_day_seen(), "summaries": summaries}
        return choices if order is None else choices | {"order": str(order)}

    def _times_of_day_seen(self) -> str:
        return _YES if self.evidence.total("time of day") else _NO

    def _has_times_of_day(self) -> bool:
        """A first file of midnights says little about the next."""
        return self._assume("times of day", self._times_of_day_seen, keep=self._times_of_day_seen() == _YES) == _YES

    def _assume_order(self, spellings: Sequence[str]) -> int:
        if "order" in self.choices or self._known_order is not None:
            return int(self._assume("order", lambda: str(self._known_order)))
        orders = DateOrder(self.name, spellings, None).fitting_orders() or [0]
        return int(self._assume("order", lambda: str(orders[0]), keep=len(orders) == 1))

    def _wall_and_offset(self, values: pa.Array, rows: np.ndarray, file: str) -> tuple[np.ndarray, np.ndarray]:
        if pa.types.is_timestamp(values.type) and values.type.tz:
            wall = _micros(pc.local_timestamp(values))
            return wall, wall - _micros(values.cast(pa.timestamp(values.type.unit)))
        if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
            return _micros(values), np.full(len(values), NEVER)
        text = as_text(values)
        iso = None if self._format and self._format.startswith("%Y-%d") else _iso(text)
        if iso:
            return iso
        text = _starts_of_intervals(text)
        if self._format:
            return self._by_format(text, self._format)
        # Ten digits are seconds since 1970, unless all of them can be a date and an hour.
        hours = pc.all(pc.match_substring_regex(text.filter(pc.utf8_is_digit(text)), _DATE_AND_HOUR[0])).as_py()
        shapes = _SHAPES if hours is False else (*_SHAPES, _DATE_AND_HOUR)
        return self._spelt(rewritten(pc.utf8_lower(text), "^[^:]*$|[\"']", shapes), rows, file)

    def _by_format(self, text: pa.Array, pattern: str) -> tuple[np.ndarray, np.ndarray]:
        """A pattern without a time of day governs the date alone."""
        if re.search("%[HIzXcT]", pattern):
            return _parsed(text, pattern), np.full(len(text), 0 if "%z" in pattern else NEVER)
        parts = pc.extract_regex(pc.utf8_lower(text), "(?s)" + _CLOCK)
        return _with_clock(_parsed(parts.field("date"), pattern), parts)

    def _spelt(self, text: pa.Array, rows: np.ndarray, file: str) -> tuple[np.ndarray, np.ndarray]:
        counted = pc.match_substring_regex(text, r"^(?:\d{5}|\d{9,19})(?:[.,]\d+)?$")
        parts = pc.extract_regex(pc.if_else(counted, "", text), "(?s)" + _CLOCK)
        codes, distinct = to_codes(parts.field("date"))
        spellings = distinct.to_pylist()
        self.evidence.note_list("spellings", spellings)
        order = 0
        if any(map(is_ambiguous, spellings)):
            note_stretches(self.evidence, spellings, codes[rows], file)
            order = self._assume_order(spellings)
        days = np.array([read_date(spelling)[order] for spelling in spellings], "M8[D]")
        if any(months := list(map(months_named, spellings))):
            days[np.isin(months, json.loads(self._assume("summaries", lambda: "[]")))] = "NaT"
        wall, offset = _with_clock(days.astype("M8[us]").view(np.int64)[codes], parts)
        where = counted.to_numpy(zero_copy_only=False)
        wall[where], offset[where] = _counted(_number(text.filter(counted)))
        return wall, offset


def _starts_of_intervals(text: pa.Array) -> pa.Array:
    for pattern in _INTERVALS:
        if pc.any(pc.match_substring_regex(text, pattern)).as_py():
            text = pc.replace_substring_regex(text, pattern, r"\1")
    return text


def _micros(values: pa.Array) -> np.ndarray:
    return values.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).fill_null(NEVER).to_numpy()


def _iso(text: pa.Array) -> tuple[np.ndarray, np.ndarray] | None:
    """Wall times and offsets by the fast way, if all the text is in one form of ISO 8601."""
    if plain := cast_or_none(text, pa.timestamp("us")):
        return _micros(plain), np.full(len(text), NEVER)
    zoned = cast_or_none(text, pa.timestamp("us", "UTC"))
    if minutes := zoned and cast_or_none(pc.utf8_slice_codeunits(text, 0, 16), pa.timestamp("us")):
        offset = _micros(minutes) - _micros(zoned) // MINUTE * MINUTE
        return _micros(zoned) + offset, offset
    return None


def _parsed(text: pa.Array, pattern: str) -> np.ndarray:
    times = pd.to_datetime(pd.Index(text.to_pandas()), format=pattern, errors="coerce", utc=True)
    return times.as_unit("us").asi8


def _number(text: pa.Array) -> np.ndarray:
    filled = pc.if_else(pc.equal(text, ""), "0", pc.replace_substring(text, ",", "."))
    return filled.cast(pa.float64()).to_numpy()


def _counted(count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Excel's days, or seconds to nanoseconds since 1970, told apart by their size."""
    excel = count < 1e5
    scale = np.select([count < 1e11, count < 1e14, count < 1e17], [1e6, 1e3, 1], 1e-3)
    wall = np.where(excel, np.round((count + _EXCEL_EPOCH) * (DAY // SECOND)) * SECOND, np.round(count * scale))
    return wall.astype(np.int64), np.where(excel, NEVER, 0)


def _with_clock(days: np.ndarray, parts: pa.StructArray) -> tuple[np.ndarray, np.ndarray]:
    hour, minute, second = (_number(parts.field(name)) for name in ("hour", "minute", "second"))
    morning, afternoon = (pc.starts_with(parts.field("half"), letter).to_numpy(zero_copy_only=False) for letter in "ap")
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    clock = np.round(hour * HOUR + minute * MINUTE + second * SECOND).astype(np.int64)
    possible = (days != NEVER) & (clock <= DAY) & (minute < 60) & (second < 61)
    codes, zones = to_codes(parts.field("zone"))
    offsets = np.array([_offset(zone) for zone in zones.to_pylist()], np.int64)
    return np.where(possible, days + clock, NEVER), offsets[codes]


def _offset(zone: str) -> int:
    if match := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        return int(match[1] + "1") * (int(match[2]) * HOUR + int(match[3] or 0) * MINUTE)
    return _ZONES[zone] * HOUR if zone else NEVER


def are_times(cells: Sequence[str], date_format: str | None = None) -> np.ndarray:
    """Which of the cells can be read as a time."""
    codes, times, _ = Times([""], date_format=date_format).read([pa.array(cells, pa.string())])
    return times[codes] != NEVER
