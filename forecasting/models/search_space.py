"""Which values a search tries for a candidate, and the record of what it chose."""

from typing import Any

from forecasting.config.tune import Range, SearchSpace
from forecasting.models.contract import Candidate
from forecasting.models.families import find_family
from forecasting.records import Record


class Tuning(Record):
    """What the search for a candidate's parameters came to."""

    candidate: Candidate
    """As the recipe has it, without the chosen values, so that it compares equal from week to week."""
    chosen: dict[str, Any] = {}
    """Empty where the candidate's own parameters were kept."""
    cutoffs: tuple[int, ...] = ()
    """Of the windows that judged the trials. Empty where the history was too short for a search."""
    summary: str
    """For people to read."""


def with_values(candidate: Candidate, values: dict[str, Any]) -> Candidate:
    """The candidate with these parameters set, and nothing left to search."""
    return candidate.model_copy(update={"parameters": candidate.parameters | values, "tune": None})


def search_space(candidate: Candidate) -> SearchSpace:
    """The user's ranges, or else the family's for the parameters that the candidate leaves unset."""
    family = find_family(candidate.family)
    if candidate.tune and candidate.tune.ranges:
        return candidate.tune.ranges
    fixed = family.parameters.model_validate(candidate.parameters).model_fields_set
    return {name: values for name, values in family.search_space.items() if name not in fixed}


def takes_whole_numbers(candidate: Candidate, name: str, values: Range) -> bool:
    """By the type that the family gives the parameter. If it gives none, by how the range is written."""
    kind = find_family(candidate.family).parameters
    if name in kind.model_fields:
        return isinstance(getattr(kind.model_validate(candidate.parameters | {name: values.min}), name), int)
    return isinstance(values.min, int) and isinstance(values.max, int)
