"""The key `tune`, at the top of a pipeline file and under a model."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from forecasting.config.sections import Section

MOST_TRIALS = 200


class Range(Section):
    """The numbers from `min` to `max`, both included."""

    min: int | float
    max: int | float
    log: bool = False
    """Try each order of magnitude equally often."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min >= self.max:
            raise ValueError("'min' must be below 'max'")
        if self.log and self.min <= 0:
            raise ValueError("with 'log', 'min' must be above 0")
        return self


Choices = Annotated[tuple[bool | int | float | str | None, ...], Field(min_length=1)]
RangeOrChoices = Annotated[
    Annotated[Range, Tag("range")] | Annotated[Choices, Tag("choices")],
    Discriminator(lambda value: "choices" if isinstance(value, list | tuple) else "range"),
]
SearchSpace = dict[str, RangeOrChoices]
"""The values to try, by the name of the parameter."""


class Tune(Section):
    """A search for the parameters of each candidate that has a search space."""

    trials: Annotated[int, Field(strict=True)] = Field(20, json_schema_extra={"minimum": 1, "maximum": MOST_TRIALS})
    """How many settings to try. Each costs about one backtest of the candidate."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @field_validator("trials")
    @classmethod
    def _within_the_limit(cls, trials: int) -> int:
        if not 1 <= trials <= MOST_TRIALS:
            raise ValueError(f"give from 1 to {MOST_TRIALS} trials, or turn the search off with 'tune: false'")
        return trials


class CandidateTune(Tune):
    """A search for the parameters of one candidate."""

    ranges: SearchSpace = {}
    """Replaces the family's search space."""

    @field_validator("ranges", mode="before")
    @classmethod
    def _ranges_or_lists(cls, ranges: object) -> object:
        for name, values in ranges.items() if isinstance(ranges, dict) else ():
            if not isinstance(values, dict | Range | list | tuple):
                raise ValueError(f"give '{name}' a range, as in {{min: 2, max: 8}}, or a list of the values to try")
        return ranges


def tune_keys(value: object) -> dict[str, Any] | None:
    """`true`, a number of trials or a mapping, as a mapping. None for no search."""
    if value is None or isinstance(value, bool):
        return {} if value else None
    if isinstance(value, int):
        return {"trials": value}
    if isinstance(value, dict | Tune):
        return dict(value)
    raise ValueError("give true, false, a number of trials, or keys as in {trials: 30}")


TuneKey = Annotated[Tune | None, BeforeValidator(tune_keys, json_schema_input_type=bool | int | Tune | None)]
