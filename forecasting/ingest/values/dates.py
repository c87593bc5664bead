"""One date, as people spell it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import date, timedelta
from functools import lru_cache

ORDERS = {"%d/%m/%Y": (2, 1, 0), "%m/%d/%Y": (2, 0, 1), "%y/%m/%d": (0, 1, 2)}
"""The ways to read three numbers, each with the positions of its year, month and day."""
FIRST_YEAR, LAST_YEAR = 1678, 2261

_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari janner",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz maerz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_FILLERS = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|of|de)\b|(?<=\d)(?:st|nd|rd|th|er)\b"
)
_SPANS = {"q": 3, "t": 3, "quarter": 3, "h": 6, "s": 6, "m": 1}
_WEEKS = ("w", "wk", "kw", "week")


def _tokens(text: str) -> tuple[list[str], list[str], list[str]]:
    """The numbers in a date, its words, and both in their order."""
    plain = re.sub(r"[^\x00-\x7f]", " ", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)))
    tokens = re.findall(r"\d+|[a-z]+", _FILLERS.sub(" ", plain.lower()))
    numbers = [token for token in tokens if token.isdigit()]
    words = [token for token in tokens if not token.isdigit()]
    if len(tokens) == 1 and numbers and len(numbers[0]) in (6, 8):
        digits = numbers[0]
        numbers = [part for part in (digits[:4], digits[4:6], digits[6:]) if part]
    return numbers, words, tokens


@lru_cache(maxsize=2**17)
def months_named(text: str) -> int:
    """The length of the period that a date names: 12 for `2026`, 3 for `2026 Q1`, and 0 for a day, a week or none."""
    numbers, words, _ = _tokens(text)
    if not any(read_date(text)) or set(words) & set(_WEEKS) or any(len(number) == 3 for number in numbers):
        return 0
    if words and words[0] in _SPANS:
        return _SPANS[words[0]]
    return {1: 12, 2: 1}.get(len(numbers) + sum(word in _MONTHS for word in words), 0)


def day_after(text: str) -> date | None:
    """The day after the week, month, quarter or year that `text` names. None if it names a single day, or nothing."""
    first, (numbers, words, _) = read_date(text)[0], _tokens(text)
    if first and (months := months_named(text)):
        year, month = divmod(first.year * 12 + first.month - 1 + months, 12)
        return date(year, month + 1, 1)
    return first + timedelta(7) if first and set(words) & set(_WEEKS) and len(numbers) == 2 else None


def summary_lengths(spellings: Collection[str], order: int) -> set[int]:
    """The lengths, in months, of the periods that only sum up others: one of them holds several shorter ones."""
    starts: dict[int, set[date]] = defaultdict(set)
    for text in spellings:
        if day := read_date(text)[order]:
            starts[months_named(text)].add(day)

    def sums_up(length: int) -> bool:
        shorter = {day for other, days in starts.items() if other < length for day in days}
        held = Counter(date(day.year, (day.month - 1) // length * length + 1, 1) for day in shorter)
        return any(held[start] > 1 for start in starts[length])

    return {length for length in starts if length and sums_up(length)}


@lru_cache(maxsize=2**17)
def read_date(text: str) -> tuple[date | None, ...]:
    """The day on which `text` starts, under each of ORDERS; None where it names no possible day."""
    numbers, words, tokens = _tokens(text)
    if len(numbers) == 3 and not words and len(numbers[0]) <= 2:
        days = [_day(*(numbers[position] for position in order)) for order in ORDERS.values()]
        # Nobody writes the month first with dots.
        return (days[0], None, days[2]) if "." in text and days[0] else tuple(days)
    return (_named(numbers, words, tokens),) * len(ORDERS)


def _named(numbers: list[str], words: list[str], tokens: list[str]) -> date | None:
    """A date whose spelling shows which part is which."""
    years = [number for number in numbers if len(number) == 4]
    month = _MONTHS.get(words[0]) if len(words) == 1 else None
    if not years and month and numbers and tokens[-1] == numbers[-1] and len(numbers[-1]) == 2:
        if len(numbers) == 2 or tokens[0] == words[0]:
            return _day(numbers[-1], month, numbers[0] if len(numbers) == 2 else 1)
        return None
    if len(years) != 1 or len(words) > 1:
        return None
    year, rest = years[0], [number for number in numbers if len(number) != 4]
    if month:
        return _day(year, month, *rest) if len(rest) <= 1 else None
    if not words and len(rest) == 1 and len(rest[0]) == 3:
        return _day_of_year(year, int(rest[0]))
    if not words:
        return _day(year, *rest) if len(rest) <= 1 or (len(rest) == 2 and numbers[0] == year) else None
    if words[0] in _SPANS and len(rest) == 1:
        return _day(year, (int(rest[0][:9]) - 1) * _SPANS[words[0]] + 1)
    if words[0] in _WEEKS and len(rest) in (1, 2) and FIRST_YEAR <= int(year) <= LAST_YEAR:
        try:
            return date.fromisocalendar(int(year), int(rest[0]), int(rest[1]) if rest[1:] else 1)
        except (ValueError, OverflowError):
            return None
    return _day(year) if words[0] in ("yr", "x", "y", "fy") and not rest else None


def _day_of_year(year: str, number: int) -> date | None:
    first = _day(year)
    day = first + timedelta(number - 1) if first else None
    return day if day and day.year == int(year) else None


def _day(year: str, month: str | int = 1, day: str | int = 1) -> date | None:
    try:
        full = int(year) + (0 if len(year) != 2 else 2000 if int(year) < 50 else 1900)
        return date(full, int(month), int(day)) if FIRST_YEAR <= full <= LAST_YEAR else None
    except (ValueError, OverflowError):
        return None
