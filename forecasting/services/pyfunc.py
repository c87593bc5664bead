"""A fitted model in MLflow's pyfunc format. Stored models name this module, so it keeps its name."""

import os
import platform
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from forecasting.config.plain_yaml import read_yaml
from forecasting.errors import UsageError
from forecasting.pipeline import Pipeline

if TYPE_CHECKING:
    import pandas as pd

    from forecasting.forecaster.forecaster import Forecaster

MODEL_FOLDER = "fitted"
_PARAMETERS = ("table", "scenarios", "overrides")
# This package is not among them: an index would answer its name with somebody else's.
_REQUIREMENTS = ("mlflow", "numpy", "pandas", "torch", "xgboost")


def save_pyfunc(fitted: Path, pipeline: Pipeline, destination: Path) -> None:
    """Wrap the saved model in the folder `fitted`, whose name must be MODEL_FOLDER."""
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

    needed = pipeline.in_data((*pipeline.id, *pipeline.time, *pipeline.labels, *pipeline.known_ahead, *pipeline.past))
    optional = (*pipeline.targets, pipeline.available_at, pipeline.mask and pipeline.mask.column)
    # Any type, since we read numbers, ids and dates in more spellings than MLflow would let through.
    required = {name: False for name in optional if name} | dict.fromkeys(needed, True)
    inputs = [ColSpec(AnyType(), name, required=must) for name, must in required.items()]
    outputs = {
        **dict.fromkeys(pipeline.id, "string"),
        pipeline.time_column: "datetime",
        "step": "long",
        **dict.fromkeys(("mean", *pipeline.quantile_columns), "double"),
        **dict.fromkeys(("model", "status"), "string"),
        "origin": "datetime",
        **({"model_mean": "double", "reason": "string", "author": "string"} if pipeline.overrides else {}),
    }
    requirements = [f"{name}=={version(name)}" for name in _REQUIREMENTS]
    # MLflow would copy the lock file of whichever project the command is run in.
    os.environ["MLFLOW_LOG_UV_FILES"] = "false"
    # An input example would copy users' data into the registry.
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    mlflow.pyfunc.save_model(
        str(destination),
        loader_module=__name__,
        data_path=str(fitted),
        signature=ModelSignature(
            Schema([*inputs]),
            Schema([ColSpec(kind, name) for name, kind in outputs.items()]),
            ParamSchema([ParamSpec(name, "string", "") for name in _PARAMETERS]),
        ),
        conda_env={"dependencies": [f"python={platform.python_version()}", "pip", {"pip": requirements}]},
    )


class _RegisteredModel(NamedTuple):
    """What MLflow calls to predict."""

    forecaster: "Forecaster"
    reporting: Callable[[], AbstractContextManager[None]] = nullcontext
    """Turns our errors into those that the caller understands."""

    def predict(self, history: "pd.DataFrame", params: dict[str, str] | None = None) -> "pd.DataFrame":
        """The forecast, or the `table` that the parameters name. Their `scenarios` are that key's value, as YAML.

        Their `overrides` are the text of a CSV or JSON file. They are never a path: callers may not read our files.
        """
        with self.reporting():
            return self._predict(history, *map((params or {}).get, _PARAMETERS))

    def _predict(
        self, history: "pd.DataFrame", table: str | None, scenarios: str | None, overrides: str | None
    ) -> "pd.DataFrame":
        from forecasting.serving.in_memory import predict_frame

        try:
            keys = {"scenarios": read_yaml(scenarios.encode(), ("where",))} if scenarios else {}
        except ValueError as error:
            raise UsageError(f"The parameter 'scenarios' is not valid YAML or JSON: {error}") from None
        if not overrides:
            return predict_frame(self.forecaster, history, table=table or None, keys=keys)
        with TemporaryDirectory() as folder:
            (path := Path(folder, "overrides")).write_text(overrides, encoding="utf-8")
            return predict_frame(self.forecaster, history, table=table or None, keys=keys, overrides=path)


def _load_pyfunc(path: str) -> _RegisteredModel:
    from forecasting.forecaster.forecaster import Forecaster

    forecaster = Forecaster.load(Path(path))
    if "mlflow.pyfunc.scoring_server" not in sys.modules:
        return _RegisteredModel(forecaster)
    from forecasting.services.mlflow import scoring

    scoring.keep_csv_as_text()
    over_http = "mlflow.pyfunc.scoring_server.app" in sys.modules
    return _RegisteredModel(forecaster, scoring.explaining_refusals if over_http else nullcontext)
