"""Finding a regressor in scikit-learn's style by its name, and storing it without a pickle."""

import inspect
import io
import pkgutil
import sys
from contextlib import redirect_stdout
from typing import Any
from warnings import catch_warnings

import numpy as np
import skops.io
from sklearn.base import ClassifierMixin, ClusterMixin, DensityMixin, OutlierMixin
from sklearn.utils import all_estimators
from sklearn.utils.validation import has_fit_parameter

from forecasting.errors import suggest
from forecasting.models.parameters import SklearnParameters

_METHODS = ("fit", "predict", "get_params")
_NOT_REGRESSORS = (ClassifierMixin, ClusterMixin, DensityMixin, OutlierMixin)
_CONTAINERS = ("collections.OrderedDict", "collections.defaultdict")
"""They hold data and run nothing, but skops does not trust them by itself."""
_TRIAL_TABLE = (120, 8)
"""The rows and columns of random numbers on which `check_regressor` tries a fit."""


def _package(name: str) -> str:
    return name.partition(".")[0]


def regressor_class(name: str) -> type:
    """The class that `name` stands for. Its module is imported, and nothing is called. Raises ValueError."""
    if "." not in name:
        regressors = dict(all_estimators(type_filter="regressor"))
        if name not in regressors:
            others = "Name that of another package in full, as lightgbm.LGBMRegressor."
            raise ValueError(f"unknown regressor '{name}'. {suggest(name, regressors)} {others}")
        return regressors[name]
    # Some modules of the standard library, and any `__main__`, act as soon as they are imported.
    if _package(name) in sys.stdlib_module_names or any(part.startswith("__") for part in name.split(".")):
        raise ValueError(f"unknown regressor '{name}'. Name a class such as lightgbm.LGBMRegressor.")
    try:
        kind = pkgutil.resolve_name(":".join(name.rsplit(".", 1)))
    except Exception as error:
        raise ValueError(f"cannot import '{name}': {error}. Check the name, and install its package.") from None
    if not isinstance(kind, type) or not all(hasattr(kind, method) for method in _METHODS):
        raise ValueError(f"'{name}' is no regressor. Name a class with the methods {', '.join(_METHODS)}.")
    if issubclass(kind, _NOT_REGRESSORS) or getattr(kind, "_estimator_type", None) in ("classifier", "clusterer"):
        raise ValueError(f"'{name}' is no regressor. Name an estimator that predicts a number.")
    return kind


def new_regressor(parameters: SklearnParameters) -> Any:
    """The unfitted estimator. Raises ValueError unless it exists and takes its arguments."""
    kind, named = regressor_class(parameters.estimator), parameters.model_extra or {}
    signature = inspect.signature(kind).parameters.values()
    declared = {argument.name for argument in signature if argument.kind != argument.VAR_KEYWORD}
    takes_any = len(declared) < len(signature)
    try:
        if takes_any:
            # Such a class would ignore a misspelt argument. What it reports as its parameters is surely its own.
            declared |= {*kind().get_params(), "verbose"}
        for key in named if takes_any else named | parameters.arguments:
            if key not in declared:
                undeclared = " One that it takes without declaring it goes under 'arguments'." if takes_any else ""
                raise ValueError(
                    f"{parameters.estimator} has no argument '{key}'. {suggest(str(key), sorted(declared))}{undeclared}"
                )
        seed = {"random_state": parameters.seed} if "random_state" in declared else {}
        return kind(**seed | parameters.arguments | named)
    except TypeError as error:
        raise ValueError(f"{error}. Choose a regressor that wraps no other.") from None


def fit_regressor(regressor: Any, features: np.ndarray, target: np.ndarray, weight: np.ndarray) -> None:
    weights = {"sample_weight": weight} if has_fit_parameter(regressor, "sample_weight") else {}
    # LightGBM and others print their progress, which would end up in a command's JSON.
    with redirect_stdout(io.StringIO()):
        regressor.fit(features, target, **weights)


def dump_regressor(regressor: Any) -> bytes:
    return skops.io.dumps(regressor)


def load_regressor(stored: bytes, estimator: str) -> Any:
    """Beyond skops' own safe types, only those of scikit-learn and of the package of `estimator` are let in."""
    packages = {"sklearn"} | ({_package(regressor_class(estimator).__module__)} if "." in estimator else set())

    def is_trusted(name: str) -> bool:
        if _package(name) not in packages:
            return name in _CONTAINERS
        # A module also holds what it has imported, so the name alone does not say where a thing was defined.
        return _package(getattr(pkgutil.resolve_name(name), "__module__", "")) in packages

    types = skops.io.get_untrusted_types(data=stored)
    if refused := [name for name in types if not is_trusted(name)]:
        raise ValueError(f"it holds {', '.join(refused)}, from outside its own package and scikit-learn")
    return skops.io.loads(stored, trusted=types)


def check_regressor(parameters: SklearnParameters) -> None:
    """Raise ValueError unless the estimator can be fitted, stored and loaded again, as a trial on a few rows shows."""
    regressor, name = new_regressor(parameters), parameters.estimator
    if validates_itself := _package(type(regressor).__module__) == "sklearn":
        regressor._validate_params()
    features = np.random.default_rng(0).normal(size=_TRIAL_TABLE)
    with catch_warnings(action="ignore"):
        try:
            fit_regressor(regressor, features, features.sum(axis=1), np.ones(len(features)))
            expected = regressor.predict(features)
        except Exception as error:
            if validates_itself:
                return  # Its arguments are sound, so it may only need more rows. The backtest will tell.
            raise ValueError(f"{name} fails on a small table: {str(error).strip()}. Check its arguments.") from None
        try:
            if not np.allclose(load_regressor(dump_regressor(regressor), name).predict(features), expected):
                raise ValueError("it predicts other numbers once it has been loaded")
        except Exception as error:
            raise ValueError(f"{name} cannot be stored without a pickle: {error}. Choose another regressor.") from None
