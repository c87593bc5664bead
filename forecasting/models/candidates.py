"""From a pipeline's `preset` or `models` to candidates that can run."""

from importlib.util import find_spec
from typing import Any

from pydantic import ValidationError

from forecasting.errors import UsageError
from forecasting.models.contract import Candidate
from forecasting.models.families import BASELINE, PRESETS, family_of, find_family
from forecasting.pipeline import Pipeline

BASELINE_CANDIDATE = Candidate(name=BASELINE, family=BASELINE)


def missing_extra(family: str) -> str | None:
    """How to install what `family` needs, if that is absent."""
    extra = find_family(family).extra
    if extra is None or find_spec(extra):
        return None
    return f'{family} needs an extra. In the checkout, run: pip install ".[{extra}]"'


def parameters_of(candidate: Candidate) -> Any:
    """The candidate's parameters, with the defaults of its family."""
    return find_family(candidate.family).parameters.model_validate(candidate.parameters)


def check_candidate(candidate: Candidate) -> None:
    """Refuse a candidate that cannot run as it is written."""
    where = f"models.{candidate.name}"
    if advice := missing_extra(candidate.family):
        raise UsageError(f"{where}: {advice}")
    try:
        parameters_of(candidate).check()
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, (where, *fault["loc"])))
        raise UsageError(f"{key}: {fault['msg'].removeprefix('Value error, ')}") from None
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None


def candidates_of(pipeline: Pipeline) -> list[Candidate]:
    """The baseline, then the candidates of `models` or the preset. Raises UsageError if one of `models` cannot run."""
    candidates = [BASELINE_CANDIDATE]
    for name, keys in (PRESETS[pipeline.preset].models if pipeline.models is None else pipeline.models).items():
        try:
            family = family_of(name, keys)
        except ValueError as error:
            raise UsageError(f"models: {error}") from None
        parameters = {key: value for key, value in keys.items() if key != "family"}
        candidate = Candidate(name=name, family=family, parameters=parameters)
        if pipeline.models is not None:
            check_candidate(candidate)
        if name != BASELINE:
            candidates.append(candidate)
    return candidates
