"""A seeded search for a candidate's parameters, on windows that end before the backtest begins."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from forecasting.config.tune import Range, Tune
from forecasting.errors import ForecastingError
from forecasting.evaluation.cutoffs import choose_cutoffs
from forecasting.evaluation.folds import Folds
from forecasting.evaluation.plan import Plan
from forecasting.evaluation.pretrained import choose_backtest_sample
from forecasting.evaluation.target_errors import errors_of
from forecasting.evaluation.trial import run_trial
from forecasting.models.contract import LEVELS, MEDIAN, Candidate
from forecasting.models.families import find_family
from forecasting.models.levels import expectation, interpolate
from forecasting.models.problem.choices import usual_length
from forecasting.models.search_space import Tuning, search_space, takes_whole_numbers, with_values
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

log = logging.getLogger(__name__)

_FEWEST_HORIZONS, _FEWEST_PERIODS = 3, 16
"""A search needs this much history before the backtest: one horizon to judge on, and the rest to fit on."""
_RANDOM_SHARE = 0.3
"""Of the trials. The others are placed where the earlier ones did well."""
_LEAST_GAIN = 0.01
"""The best of many settings leads a little by luck alone. With less than this, the family's defaults are kept."""

Values = dict[str, Any]


def _error_function(
    candidate: Candidate, cutoffs: tuple[int, ...], panel: Panel, pipeline: Pipeline, plan: Plan, device: str
) -> Callable[[Values], float]:
    """Gives the pipeline's metric on the windows after `cutoffs`, for values of the candidate's parameters."""
    first, sample = plan.cutoffs[0], None
    if find_family(candidate.family).pretrained:
        sample = choose_backtest_sample(panel.known_at(cutoffs[0]), plan.problem, len(cutoffs), pipeline)
    earlier = plan.model_copy(update={"cutoffs": cutoffs, "sample": sample})
    fitted_once = pipeline.model_copy(update={"backtest": pipeline.backtest.model_copy(update={"refit": False})})
    # The backtest's first cutoff is added for its view of the truths, which has no later revisions.
    folds = Folds.of(panel, pipeline, plan.model_copy(update={"cutoffs": (*cutoffs, first)}))
    truth, scale, floor = folds.early_truths[first][:, :-1], folds.scale[:, :-1], folds.floor[:, :-1]
    weight = None if folds.weight is None else folds.weight[:, :-1]

    def error(values: Values) -> float:
        trial = run_trial(with_values(candidate, values), panel, fitted_once, earlier, device)
        quantiles = trial.quantiles.clip(floor[..., None, None], pipeline.bounds.max)
        wanted = interpolate(quantiles, LEVELS, pipeline.quantiles)
        median = quantiles[..., MEDIAN]
        errors = errors_of(
            folds.targets, truth, expectation(quantiles), wanted, pipeline.quantiles, scale, median, weight
        )
        return errors.overall()[pipeline.metric]

    return error


def _suggest(trial: Any, candidate: Candidate) -> Values:
    """Optuna's next values. Fractions get three digits, so that they can be copied into a pipeline file."""
    values: Values = {}
    for name, allowed in search_space(candidate).items():
        if not isinstance(allowed, Range):
            values[name] = allowed[trial.suggest_categorical(name, range(len(allowed)))]
        elif takes_whole_numbers(candidate, name, allowed):
            values[name] = trial.suggest_int(name, int(allowed.min), int(allowed.max), log=allowed.log)
        else:
            number = trial.suggest_float(name, allowed.min, allowed.max, log=allowed.log)
            values[name] = float(np.clip(float(f"{number:.3g}"), allowed.min, allowed.max))
    return values


def _search(candidate: Candidate, settings: Tune, error: Callable[[Values], float]) -> tuple[Values, float]:
    """The best values and their error. Values under which the model fails only lose their trial."""
    import optuna

    sampler = optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=1 + int(_RANDOM_SHARE * settings.trials))
    errors: dict[tuple[tuple[str, Any], ...], float] = {}
    cause = "No window has a truth to score."
    with ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=sampler, direction="minimize")
        for _ in range(settings.trials):
            trial = study.ask()
            values = _suggest(trial, candidate)
            if (key := tuple(values.items())) not in errors:
                try:
                    errors[key] = float(np.nan_to_num(error(values), nan=np.inf, posinf=np.inf))
                except Exception as fault:
                    errors[key], cause = np.inf, f"The last failure, with {values}: {fault}"
                log.debug("%s with %s: %.4g", candidate.name, values, errors[key])
            study.tell(trial, errors[key])
    best = min(errors, key=lambda key: errors[key])
    if errors[best] == np.inf:
        raise ForecastingError(f"No trial of the search succeeded. Change its ranges. {cause}")
    return dict(best), errors[best]


def tune(candidate: Candidate, panel: Panel, pipeline: Pipeline, plan: Plan, device: str) -> Tuning | None:
    """None if the candidate asks for no search. No truth from the backtest's first cutoff on has a say."""
    if candidate.tune is None:
        return None
    history = panel.known_at(plan.cutoffs[0])
    length, needed = usual_length(history), max(_FEWEST_HORIZONS * pipeline.reach, _FEWEST_PERIODS)
    if length < needed:
        summary = f"Not tuned: separate windows need {needed} periods before the backtest, and there are {length}."
        log.warning("%s: %s", candidate.name, summary)
        return Tuning(candidate=candidate, summary=summary)

    cutoffs = choose_cutoffs(history, pipeline)
    error = _error_function(candidate, cutoffs, panel, pipeline, plan, device)
    untuned = error({})
    effort = f"{candidate.tune.trials} trials on {len(cutoffs)} windows before the backtest"
    if np.isnan(untuned):
        return Tuning(candidate=candidate, summary="Not tuned: the windows before the backtest have no truth to score.")
    chosen, least = _search(candidate, candidate.tune, error)
    gain = 1 - least / untuned if untuned else 0.0
    if gain < _LEAST_GAIN and not candidate.tune.ranges:
        summary = f"Kept its defaults: none of {effort} had {_LEAST_GAIN:.0%} less error."
        return Tuning(candidate=candidate, cutoffs=cutoffs, summary=summary)
    listing = ", ".join(f"{name}: {value}" for name, value in chosen.items())
    change = f"{abs(gain):.1%} {'less' if gain >= 0 else 'more'} error than its defaults"
    summary = f"Tuned to {{{listing}}}, which had {change} in {effort}."
    return Tuning(candidate=candidate, chosen=chosen, cutoffs=cutoffs, summary=summary)
