"""Airflow's command line with our libraries already imported: `python -m forecasting.scheduling.preloaded scheduler`.

Tasks are forked from the scheduler or the Celery worker, so they inherit these and save seconds each.
Nothing may be computed here: OpenMP and CUDA do not survive a fork once they have started.
"""

import gc
import os
from importlib import import_module

LIBRARIES = ("mlflow", "mlflow.store.tracking.sqlalchemy_store", "great_expectations", "boto3", "torch", "xgboost")


def main() -> None:
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")  # It writes to standard error, shown as errors.
    gc.disable()
    for library in LIBRARIES:
        import_module(library)
    from airflow.__main__ import main as airflow

    gc.freeze()
    gc.enable()
    airflow()


if __name__ == "__main__":
    main()
