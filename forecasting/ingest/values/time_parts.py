"""A time that is split over several columns, such as year, month and day, as one text."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.ingest.values.text import to_joint_codes

PARTS = {
    "day of year": r"doy|yday|jday|day.?of.?(?:the.)?year|julian.?day",
    "year": r"year|yr|yyyy|jahr|ann[eé]e|a[nñ]n?o",
    "quarter": r"quarter|qtr|quartal|trimestre",
    "month": r"month|mo|monat|mois|mes",
    "week": r"week(?:.?of.?year)?|wk|kw|woche|semaine|semana|epiweek",
    "day": r"day(?:.?of.?month)?|dy|tag|jour|d[ií]a",
    "hour": r"hour|hr|hh|stunde|heure|hora",
    "minute": r"minute|min",
}
"""The names by which a column says which part it holds."""
_MARKS = {"quarter": "-q", "month": "-", "week": "-w", "day of year": "-", "day": "-", "hour": " ", "minute": ":"}
"""What stands before each part in the text."""


def part_named(column: str) -> str | None:
    """Which of PARTS a column's name says that it holds."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.strip().removeprefix("# ")).lower()
    pattern = r"(?:[a-z]+[\W_])?(?:{})(?:[\W_]?(?:no|num|number|name))?"
    return next((part for part, words in PARTS.items() if re.fullmatch(pattern.format(words), name)), None)


def assembled(names: Sequence[str], columns: Sequence[pa.Array]) -> tuple[np.ndarray, pa.Array]:
    """Each row's code, and for each code the time as one text. Parts that their names do not tell go by position."""
    codes, texts = to_joint_codes(columns)
    parts = [part_named(name) for name in names]
    if None in parts or len(set(parts)) < len(parts):
        if pc.any(pc.match_substring_regex(texts[0], r"\d\D+\d|^\d{8}$")).as_py():
            parts = ["year", "hour", "minute"]  # A whole date takes the year's place.
        else:
            second = parts[1] if parts[1] in ("quarter", "week") else "month"
            parts = ["year", second, "day", "hour", "minute"]
    if "day" in parts and "year" in parts and not {"month", "week"} & set(parts):
        parts[parts.index("day")] = "day of year"
    given = dict(zip(parts, texts, strict=False))
    text = pc.replace_substring_regex(given.get("year", texts[0]), r" 00:00:00[.0]*$|\.0$", "")
    for pattern, century in ((r"^([0-4]\d)$", "20"), (r"^([5-9]\d)$", "19")):
        text = pc.replace_substring_regex(text, pattern, century + r"\1")
    for part, mark in _MARKS.items():
        if part not in given:
            continue
        value = pc.replace_substring_regex(given[part], r"\.0$", "")
        if part in ("quarter", "week"):
            value = pc.replace_substring_regex(value, r"^[QqWw]", "")
        if part == "hour":  # Of a span such as 09:00-09:15, the start.
            value = pc.replace_substring_regex(value, r"^(\d\d?:\d\d)-\d\d?:\d\d$", r"\1")
        if part == "hour" and "minute" not in given:
            value = pc.replace_substring_regex(value, r"^(\d\d?)$", r"\1:00")
            value = pc.replace_substring_regex(value, r"^(\d\d?)(\d\d)$", r"\1:\2")
        text = pc.binary_join_element_wise(text, pc.utf8_lpad(value, 3 if part == "day of year" else 2, "0"), mark)
    return codes, text
