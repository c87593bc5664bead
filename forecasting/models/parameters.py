"""What a pipeline file may set for each built-in family. Cheap to import."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from forecasting.config.sections import Section


class Parameters(Section):
    """A family's parameters. A subclass declares them as fields, and any other key is refused."""

    def check(self) -> None:
        """Raise ValueError if the family cannot run with these values. For checks too slow to repeat at each use."""

    def packages(self) -> tuple[str, ...]:
        """The installed packages that these values bring in, whose versions a model records."""
        return ()


class WindowParameters(Parameters):
    static: bool = True
    """False hides the static covariates, as `future` and `past` do theirs."""
    future: bool = True
    past: bool = True
    log: bool | None = None
    """Overrides the choice of whether to learn the target's logarithm."""
    seed: int = Field(0, ge=0, lt=2**31)


class TableParameters(WindowParameters):
    rows: int | None = Field(None, ge=100, le=20_000_000)


class ForestParameters(TableParameters):
    trees: int = Field(24, ge=1, le=2000)
    depth: int = Field(11, ge=1, le=16)


_XGBOOST_SYNONYMS = {
    "n_estimators": "rounds",
    "num_boost_round": "rounds",
    "max_depth": "depth",
    "eta": "learning_rate",
    "random_state": "seed",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
}
_XGBOOST_FIXED = ("objective", "eval_metric", "base_score", "booster", "tree_method", "device", "n_jobs", "nthread")


class XGBoostSettings(Parameters):
    """Handed to XGBoost under these names, where they are set."""

    subsample: float | None = Field(None, gt=0, le=1)
    colsample_bytree: float | None = Field(None, gt=0, le=1)
    colsample_bylevel: float | None = Field(None, gt=0, le=1)
    colsample_bynode: float | None = Field(None, gt=0, le=1)
    min_child_weight: float | None = Field(None, ge=0)
    max_delta_step: float | None = Field(None, ge=0)
    gamma: float | None = Field(None, ge=0)
    reg_lambda: float | None = Field(None, ge=0)
    reg_alpha: float | None = Field(None, ge=0)
    grow_policy: Literal["depthwise", "lossguide"] | None = None
    max_leaves: int | None = Field(None, ge=0)
    max_bin: int | None = Field(None, ge=2, le=65_536)
    num_parallel_tree: int | None = Field(None, ge=1, le=1000)


class BoostingParameters(TableParameters, XGBoostSettings):
    rounds: int | None = Field(None, ge=1, le=10_000)
    depth: int = Field(5, ge=1, le=16)
    learning_rate: float = Field(0.15, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _take_xgboosts_names(cls, keys: dict[str, Any]) -> dict[str, Any]:
        renamed = {}
        for key, value in keys.items():
            if key in _XGBOOST_FIXED:
                raise ValueError(f"this family sets '{key}' itself. Remove it, or use estimator: xgboost.XGBRegressor.")
            if (name := _XGBOOST_SYNONYMS.get(key, key)) in renamed:
                raise ValueError(f"'{name}' is given twice, under two of its names. Keep one.")
            renamed[name] = value
        return renamed

    def xgboost_settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(XGBoostSettings.model_fields), exclude_none=True)


class RecurrentParameters(WindowParameters):
    layers: int = Field(1, ge=1, le=8)
    hidden: int = Field(32, ge=1, le=2048)
    steps: int | None = Field(None, ge=1, le=1_000_000)
    learning_rate: float = Field(0.008, gt=0, le=1)


class GeneralistParameters(Parameters):
    steps: int | None = Field(None, ge=0, le=100_000)
    """The updates on the user's data. With 0 the pretrained network forecasts as it is."""
    learning_rate: float = Field(0.001, gt=0, le=1)
    seed: int = Field(0, ge=0, lt=2**31)


class SklearnParameters(TableParameters):
    """Keys that are not ours are the estimator's arguments."""

    model_config = ConfigDict(extra="allow")

    estimator: str = "HistGradientBoostingRegressor"
    """One of scikit-learn's regressors, or the dotted name of another in its style."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Arguments that share a name with a key of ours, or that the estimator takes without declaring them."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, keys: Any) -> Any:
        """Only the estimator knows its arguments, so `check` judges them."""
        return keys

    def check(self) -> None:
        from forecasting.models.tabular.regressors import check_regressor

        check_regressor(self)

    def packages(self) -> tuple[str, ...]:
        return ("skops", *self.estimator.split(".")[:-1][:1])


class ArimaParameters(Parameters):
    p: int | None = Field(None, ge=0, le=8)
    d: int | None = Field(None, ge=0, le=1)
    q: int | None = Field(None, ge=0, le=4)


class ProphetParameters(Parameters):
    changepoint_prior_scale: float = Field(0.05, gt=0)
    seasonality_prior_scale: float = Field(10.0, gt=0)
    seasonality_mode: Literal["additive", "multiplicative"] = "additive"


class ChronosParameters(Parameters):
    model: str = "amazon/chronos-2"
    context: int | None = Field(None, ge=1)
    cross_learning: bool = True
    """Chronos-2 reads series in groups, so that each forecast draws on the other series of its group."""
    bfloat16: bool = True
