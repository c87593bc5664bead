"""From a pipeline's `preset` or `models` to candidates that can run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from pydantic import ValidationError

from forecasting.config.tune import CandidateTune, Range, tune_keys
from forecasting.config.wrong_values import key_faults
from forecasting.errors import UsageError
from forecasting.models.contract import Candidate
from forecasting.models.families import BASELINE, PRESETS, family_of, find_family
from forecasting.models.search_space import search_space, with_values
from forecasting.pipeline import Pipeline

log = logging.getLogger(__name__)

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


@contextmanager
def _refusing(where: str, keys: object = None) -> Iterator[None]:
    """Turns a ValueError into a UsageError that names the key of the pipeline file: `where`, or one of its `keys`."""
    try:
        yield
    except ValidationError as error:
        raise UsageError("; ".join(map(str, key_faults(error, keys, where)))) from None
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None


def _check_search(candidate: Candidate, where: str) -> None:
    """Each choice, and both ends of each range, must be a value that the family takes."""
    if not (space := search_space(candidate)):
        raise UsageError(
            f"{where}: this model has nothing to search. Give 'ranges' for its parameters, or remove 'tune'."
        )
    for name, allowed in space.items():
        if name in candidate.parameters:
            raise UsageError(f"{where}: '{name}' has a value and a range. Remove one.")
        for value in (allowed.min, allowed.max) if isinstance(allowed, Range) else allowed:
            with _refusing(f"{where}.ranges.{name}"):
                parameters_of(with_values(candidate, {name: value})).check()


def check_candidate(candidate: Candidate) -> None:
    """Refuse a candidate that cannot run as it is written."""
    where = f"models.{candidate.name}"
    if advice := missing_extra(candidate.family):
        raise UsageError(f"{where}: {advice}")
    with _refusing(where, candidate.parameters):
        parameters_of(candidate).check()
    if candidate.tune:
        _check_search(candidate, f"{where}.tune")


def _search_for(candidate: Candidate, keys: dict[str, Any], pipeline: Pipeline) -> CandidateTune | None:
    """The candidate's own `tune`, completed by the pipeline's. That one alone applies wherever it can."""
    shared = dict(pipeline.tune or {})
    if "tune" not in keys:
        with _refusing(f"models.{candidate.name}"):
            return CandidateTune(**shared) if pipeline.tune and search_space(candidate) else None
    with _refusing(f"models.{candidate.name}.tune"):
        own = tune_keys(keys["tune"])
    with _refusing(f"models.{candidate.name}.tune", own):
        return None if own is None else CandidateTune.model_validate(shared | own)


def candidates_of(pipeline: Pipeline) -> list[Candidate]:
    """The baseline, then the candidates of `models` or the preset. Raises UsageError if one of `models` cannot run."""
    candidates = [BASELINE_CANDIDATE]
    for name, keys in (PRESETS[pipeline.preset].models if pipeline.models is None else pipeline.models).items():
        with _refusing("models"):
            family = family_of(name, keys)
        parameters = {key: value for key, value in keys.items() if key not in ("family", "tune")}
        candidate = Candidate(name=name, family=family, parameters=parameters)
        candidate = candidate.model_copy(update={"tune": _search_for(candidate, keys, pipeline)})
        if pipeline.models is not None:
            check_candidate(candidate)
        if name != BASELINE:
            candidates.append(candidate)
    if pipeline.tune and not any(candidate.tune for candidate in candidates):
        log.warning("'tune' has no effect: none of the models has anything to search. Give one its own 'ranges'.")
    return candidates
