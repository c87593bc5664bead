"""The table of model families, with their parameters. Cheap to import.

A family is a module with `predict(state, panel, problem, parameters, device)`, which gives
(series, reach, LEVELS) for series that have a history. One that learns across series also has
`fit(panel, problem, parameters, device, start)`, where `start` is an earlier state to go on from.
"""

import inspect
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from forecasting.config.sections import Section
from forecasting.errors import UsageError, suggest
from forecasting.models.contract import Candidate


class WindowParameters(Section):
    static: bool = True
    future: bool = True
    past: bool = True
    log: bool | None = None
    seed: int = Field(0, ge=0, lt=2**31)


class TableParameters(WindowParameters):
    rows: int | None = Field(None, ge=100, le=20_000_000)


class ForestParameters(TableParameters):
    trees: int = Field(24, ge=1, le=2000)
    depth: int = Field(11, ge=1, le=16)


class BoostingParameters(TableParameters):
    rounds: int | None = Field(None, ge=1, le=10_000)
    depth: int = Field(5, ge=1, le=16)
    learning_rate: float = Field(0.15, gt=0, le=1)


class RecurrentParameters(WindowParameters):
    layers: int = Field(1, ge=1, le=8)
    hidden: int = Field(32, ge=1, le=2048)
    steps: int | None = Field(None, ge=1, le=1_000_000)
    learning_rate: float = Field(0.008, gt=0, le=1)


class SklearnParameters(TableParameters):
    estimator: str = "HistGradientBoostingRegressor"
    arguments: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _gather_arguments(cls, keys: dict[str, Any], handler: Any) -> Self:
        """Keys that are not ours are the estimator's."""
        ours = {key: value for key, value in keys.items() if key in cls.model_fields}
        theirs = {key: value for key, value in keys.items() if key not in ours}
        parameters = handler(ours)
        return parameters.model_copy(update={"arguments": parameters.arguments | theirs})

    def regressor(self) -> Any:
        """The unfitted estimator. Raises ValueError unless scikit-learn has it and takes its arguments."""
        from sklearn.utils import all_estimators

        regressors = dict(all_estimators(type_filter="regressor"))
        if (kind := regressors.get(self.estimator)) is None:
            raise ValueError(f"unknown regressor '{self.estimator}'. {suggest(self.estimator, regressors)}")
        accepted = inspect.signature(kind).parameters
        for key in self.arguments.keys() - accepted.keys():
            raise ValueError(f"{self.estimator} has no argument '{key}'. {suggest(key, accepted)}")
        defaults = {"random_state": self.seed} if "random_state" in accepted else {}
        try:
            regressor = kind(**defaults | self.arguments)
        except TypeError as error:
            raise ValueError(f"{error}. Choose a regressor that wraps no other.") from None
        regressor._validate_params()
        return regressor


class ArimaParameters(Section):
    p: int | None = Field(None, ge=0, le=8)
    d: int | None = Field(None, ge=0, le=1)
    q: int | None = Field(None, ge=0, le=4)


class ProphetParameters(Section):
    changepoint_prior_scale: float = Field(0.05, gt=0)
    seasonality_prior_scale: float = Field(10.0, gt=0)
    seasonality_mode: str = Field("additive", pattern="^(additive|multiplicative)$")


class ChronosParameters(Section):
    model: str = "amazon/chronos-2"
    context: int | None = Field(None, ge=1)
    bfloat16: bool = True


class Family(NamedTuple):
    module: str
    parameters: type[Section]
    fit_seconds: float = 0.0
    """The rough cost of a fit at an effort of 1, on two cores."""
    series_seconds: float = 0.0
    """The rough cost of predicting one series."""
    extra: str | None = None
    """The optional dependency, which is also the name of the package to import."""


FAMILIES = {
    "seasonal_naive": Family("statistical.seasonal_naive", Section),
    "theta": Family("statistical.theta", Section, 0, 5e-5),
    "ets": Family("statistical.ets", Section, 0, 1e-4),
    "arima": Family("statistical.arima", ArimaParameters, 0, 3e-4),
    "linear": Family("tabular.linear", TableParameters, 0.3, 5e-5),
    "random_forest": Family("tabular.random_forest", ForestParameters, 1.0, 1e-4),
    "xgboost": Family("tabular.xgboost", BoostingParameters, 1.5, 1e-4),
    "lstm": Family("neural.lstm", RecurrentParameters, 2.0, 1e-4),
    "gru": Family("neural.gru", RecurrentParameters, 2.5, 1e-4),
    "sklearn": Family("tabular.sklearn", SklearnParameters, 5.0, 2e-4),
    "chronos": Family("neural.chronos", ChronosParameters, 6.0, 0.015, "chronos"),
    "prophet": Family("statistical.prophet", ProphetParameters, 1.0, 0.07, "prophet"),
}
"""Cheap before dear."""


def missing_extra(family: str) -> str | None:
    """How to install what `family` needs, if that is absent."""
    extra = FAMILIES[family].extra
    if extra is None or find_spec(extra):
        return None
    return f'{family} needs an extra. In the checkout, run: pip install ".[{extra}]"'


def parameters_of(candidate: Candidate) -> Any:
    """The candidate's parameters, with the defaults of its family."""
    return FAMILIES[candidate.family].parameters.model_validate(candidate.parameters)


def check_candidate(candidate: Candidate) -> None:
    """Refuse a candidate that cannot run as it is written."""
    where = f"models.{candidate.name}"
    if advice := missing_extra(candidate.family):
        raise UsageError(f"{where}: {advice}")
    try:
        if isinstance(parameters := parameters_of(candidate), SklearnParameters):
            parameters.regressor()
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, (where, *fault["loc"])))
        raise UsageError(f"{key}: {fault['msg'].removeprefix('Value error, ')}") from None
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None
