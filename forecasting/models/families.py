"""The table of model families, ours and those of plug-ins, and the presets. Nothing else names a family.

DAG files import this module, so it imports no numerical library, and a plug-in only once a candidate uses it.
"""

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import TYPE_CHECKING, Any, NamedTuple

from forecasting.config.tune import Range, SearchSpace
from forecasting.errors import UsageError, suggest
from forecasting.models.parameters import (
    ArimaParameters,
    BoostingParameters,
    ChronosParameters,
    ForestParameters,
    GeneralistParameters,
    Parameters,
    ProphetParameters,
    RecurrentParameters,
    SklearnParameters,
    TableParameters,
)

if TYPE_CHECKING:
    from forecasting.models.contract import Problem

ENTRY_POINTS = "forecasting.families"
"""The group in which a plug-in lists its `Family` objects."""
_SMALL_DATA_VALUES = 150_000
_STEPS_COSTED = 48
"""`series_seconds` covers this many steps. A longer forecast costs more in proportion."""


class Family(NamedTuple):
    """A kind of model.

    Its module has `predict(state, panel, problem, parameters, device)`, which gives quantiles (series, reach, LEVELS)
    for series that have a history. A family that learns across series also has `fit(panel, problem, parameters,
    device, start)`, which returns the state; `start` is an earlier state that it may go on from, or None.
    """

    module: str
    parameters: type[Parameters] = Parameters
    fit_seconds: float = 0.0
    """The rough cost of a fit at an effort of 1, on two cores."""
    series_seconds: float = 0.0
    """The rough cost of predicting one series."""
    prior: Callable[["Problem"], float] = lambda problem: 1.0
    """Its weight in the ensemble before any backtest, relative to XGBoost's."""
    covariates_cost_as_series: bool = False
    """Each covariate takes as long to read as one more series."""
    extra: str | None = None
    """Our optional dependency that it needs, which is also the name of the module to import."""
    packages: tuple[str, ...] = ()
    """The installed packages, beyond our own dependencies, whose versions a model records."""
    rounding: float = 1e-3
    """How far its quantiles may differ on another processor, as a share of the series' standard deviation."""
    pretrained: bool = False
    """It is as dear to run as Chronos: backtested on a sample, and weighed against the blend of all other members."""
    search_space: SearchSpace = {}
    """What `tune` tries by default: for each parameter a `Range`, or a tuple of values."""
    suits: Callable[["Problem", float], bool] = lambda problem, values: True
    """Whether presets include it, for data of so many values of the target and of past and future covariates."""
    shortest_season: int = 1
    """Presets include it only for data with a season of at least this many periods."""
    lead_on_sums: float = 0.0
    """Added to its prior for the nodes of a hierarchy, in units of all priors together. A sum is smooth and shows a
    trend that its noisy series hide, and the nodes add most where their models differ from those of the series."""
    thread_safe: bool = False
    """One of ours that touches no global state, such as a random generator, and so may be fitted beside another."""

    def predict_seconds(self, reach: int, covariates: int = 0) -> float:
        """The rough cost of forecasting `reach` periods of one series."""
        series = 1 + covariates if self.covariates_cost_as_series else 1
        return series * self.series_seconds * max(1, reach / _STEPS_COSTED)


def _classical_prior(problem: "Problem") -> float:
    return problem.classical


def _linear_prior(problem: "Problem") -> float:
    """It gains on small data as the classical models do, but later."""
    return max(0.2, problem.classical - 0.5)


def _generalist_prior(problem: "Problem") -> float:
    """It counts for more than all the others together, but has no lead on intermittent data."""
    return 1.0 if problem.dormant_scale else 8.0


def _suits_generalist(problem: "Problem", values: float) -> bool:
    """From much data the others learn as much themselves. On intermittent data its mean is far too high."""
    return values <= _SMALL_DATA_VALUES and not problem.dormant_scale


def _chronos_prior(problem: "Problem") -> float:
    """On intermittent data its upper quantiles, and so its mean, are far too high."""
    return 0.2 if problem.dormant_scale else 3.0


_ARIMA_SPACE: SearchSpace = {"p": Range(min=0, max=8), "d": (0, 1), "q": Range(min=0, max=3)}
_FOREST_SPACE: SearchSpace = {"trees": Range(min=16, max=64, log=True), "depth": Range(min=4, max=14)}
_BOOSTING_SPACE: SearchSpace = {
    "depth": Range(min=2, max=9),
    "learning_rate": Range(min=0.03, max=0.4, log=True),
    "min_child_weight": Range(min=2, max=500, log=True),
    "reg_lambda": Range(min=1, max=500, log=True),
    "colsample_bytree": Range(min=0.3, max=1),
}
_RECURRENT_SPACE: SearchSpace = {
    "layers": (1, 2),
    "hidden": Range(min=16, max=96, log=True),
    "learning_rate": Range(min=0.002, max=0.03, log=True),
}
_PROPHET_SPACE: SearchSpace = {
    "changepoint_prior_scale": Range(min=0.001, max=0.5, log=True),
    "seasonality_prior_scale": Range(min=0.01, max=10, log=True),
    "seasonality_mode": ("additive", "multiplicative"),
}

_STATISTICAL, _TABULAR, _NEURAL = (f"forecasting.models.{folder}" for folder in ("statistical", "tabular", "neural"))

BASELINE = "seasonal_naive"
"""The family that is always backtested, under this name, and that the others are measured against."""

FAMILIES = {
    BASELINE: Family(f"{_STATISTICAL}.seasonal_naive", prior=lambda problem: 0.03, thread_safe=True),
    "seasonal_median": Family(
        f"{_STATISTICAL}.seasonal_median",
        series_seconds=1e-4,
        prior=lambda problem: 0.3,
        thread_safe=True,
        shortest_season=24,  # Within a shorter cycle, a deviation seldom has time to fade.
    ),
    "theta": Family(
        f"{_STATISTICAL}.theta", series_seconds=5e-5, prior=_classical_prior, lead_on_sums=0.25, thread_safe=True
    ),
    "ets": Family(
        f"{_STATISTICAL}.ets", series_seconds=1e-4, prior=_classical_prior, lead_on_sums=1.0, thread_safe=True
    ),
    "arima": Family(
        f"{_STATISTICAL}.arima",
        ArimaParameters,
        series_seconds=3e-4,
        prior=_classical_prior,
        search_space=_ARIMA_SPACE,
        thread_safe=True,
    ),
    "linear": Family(
        f"{_TABULAR}.linear",
        TableParameters,
        fit_seconds=0.3,
        series_seconds=5e-5,
        prior=_linear_prior,
        thread_safe=True,
    ),
    "generalist": Family(
        "forecasting.models.generalist.fine_tuning",
        GeneralistParameters,
        fit_seconds=0.4,
        series_seconds=1e-4,
        prior=_generalist_prior,
        suits=_suits_generalist,
    ),
    "random_forest": Family(
        f"{_TABULAR}.random_forest",
        ForestParameters,
        fit_seconds=1.0,
        series_seconds=1e-4,
        search_space=_FOREST_SPACE,
        thread_safe=True,
    ),
    "xgboost": Family(
        f"{_TABULAR}.xgboost",
        BoostingParameters,
        fit_seconds=1.5,
        series_seconds=1e-4,
        search_space=_BOOSTING_SPACE,
        thread_safe=True,
    ),
    "lstm": Family(
        f"{_NEURAL}.lstm",
        RecurrentParameters,
        fit_seconds=2.0,
        series_seconds=1e-4,
        prior=lambda problem: 2.0,
        search_space=_RECURRENT_SPACE,
    ),
    "gru": Family(
        f"{_NEURAL}.gru", RecurrentParameters, fit_seconds=2.5, series_seconds=1e-4, search_space=_RECURRENT_SPACE
    ),
    "sklearn": Family(f"{_TABULAR}.sklearn", SklearnParameters, fit_seconds=5.0, series_seconds=2e-4),
    "chronos": Family(
        f"{_NEURAL}.chronos",
        ChronosParameters,
        fit_seconds=6.0,
        series_seconds=0.015,
        prior=_chronos_prior,
        covariates_cost_as_series=True,
        pretrained=True,
        extra="chronos",
        packages=("chronos-forecasting", "transformers"),
        rounding=0.05,  # Some processors run it in bfloat16, which moves them by about 0.005.
    ),
    "prophet": Family(
        f"{_STATISTICAL}.prophet",
        ProphetParameters,
        fit_seconds=1.0,
        series_seconds=0.07,
        prior=lambda problem: 0.1,
        search_space=_PROPHET_SPACE,
        extra="prophet",
        packages=("prophet",),
        rounding=0.05,  # It is fitted anew for each forecast, and rounding moves the point where its optimiser stops.
    ),
}
"""The built-in families, cheapest first."""


_Models = dict[str, dict[str, Any]]


class Preset(NamedTuple):
    models: _Models
    """The candidates, as the key `models` would give them."""
    effort: float


_FAST: _Models = {"seasonal_median": {}, "theta": {}, "ets": {}, "linear": {}, "generalist": {}, "lstm": {}}
_BALANCED: _Models = _FAST | {"random_forest": {}, "xgboost": {}}
_MORE: _Models = {"arima": {}, "gru": {"seed": 1}, "chronos": {}}

PRESETS = {
    "fast": Preset(_FAST, 0.65),
    "balanced": Preset(_BALANCED, 1.0),
    "best": Preset(_BALANCED | _MORE, 1.5),
}


@cache
def _plugins() -> EntryPoints:
    return entry_points(group=ENTRY_POINTS)


def family_names() -> list[str]:
    """Ours, then those of the installed plug-ins, none of which is imported."""
    return [*FAMILIES, *sorted(_plugins().names - FAMILIES.keys())]


def family_of(name: str, keys: dict[str, Any]) -> str:
    """The family that an entry of `models` asks for. Raises ValueError if none of that name is installed."""
    family = str(keys.get("family", name))
    if family in FAMILIES or family in _plugins().names:
        return family
    if "estimator" in keys and "family" not in keys:
        return "sklearn"
    if "," in family:
        raise ValueError(f"give several models as a list: [{family}].")
    raise ValueError(f"unknown model '{family}'. {suggest(family, family_names())} If it is a plug-in's, install that.")


def find_family(name: str) -> Family:
    """A built-in family, or else a plug-in's, which is imported now."""
    if name in FAMILIES:
        return FAMILIES[name]
    entries = list(_plugins().select(name=name))
    packages = tuple(entry.dist.name for entry in entries if entry.dist)
    if not entries:
        raise UsageError(f"The model family '{name}' is not installed. Install the plug-in that provides it.")
    if len(entries) > 1:
        raise UsageError(f"The plug-ins {' and '.join(packages)} both provide the family '{name}'. Uninstall one.")
    broken = f"The plug-in {''.join(packages)} cannot provide the family '{name}'"
    try:
        family = entries[0].load()
    except Exception as error:
        raise UsageError(f"{broken}: {type(error).__name__}: {error}. Mend or reinstall it.") from error
    if not isinstance(family, Family) or not issubclass(family.parameters, Parameters):
        raise UsageError(f"{broken}: {entries[0].value} must be a Family, with a subclass of Parameters.")
    return family._replace(packages=(*packages, *family.packages))
