"""Whole runs: on CUDA, real or emulated, with every key of planning; and beside a GPU that fails."""

import mlflow.pyfunc
import pandas as pd

from forecasting.models import device
from forecasting.steps.report import read_report
from tests.planned_chain import DAYS, history, open_chain, published
from tests.report.pages import Page


def test_a_run_on_cuda_is_promoted_and_a_cpu_gives_the_same_tables(cuda, shop):
    models = {"ets": {}, "xgboost": {"rounds": 5, "rows": 1000}}
    keys = {"models": models, "ensemble": True, "monotone": {"price": "down"}, "backtest": {"windows": 2}}
    chain = open_chain(shop.folder, "chain", **keys, device="cuda")
    chain.do("run", at=DAYS)
    assert chain.mlflow.get_run(chain.mlflow.get_model_version("chain", "1").run_id).data.params["device"] == "cuda"

    # The registered model always computes on the CPU.
    registered = mlflow.pyfunc.load_model(chain.mlflow.get_model_version_download_uri("chain", "1"))
    for table, rows in published(chain).items():
        on_cpu = registered.predict(history(), {"table": table or ""})
        pd.testing.assert_frame_equal(on_cpu, rows.drop(columns="revision", errors="ignore"), atol=0.01)


def test_the_log_and_the_report_say_why_a_gpu_was_not_used(shop, monkeypatch):
    fault = "The NVIDIA driver on your system is too old"
    monkeypatch.setattr(device, "_has_gpu", lambda: True)
    monkeypatch.setattr(device, "_cuda_fault", lambda: fault)
    result = shop.attempt("retrain", at=180)
    assert result.status == 0 and result.err.count(fault) == 1
    assert Page(read_report(shop.store, shop.name, None).decode()).text.count(fault) == 1
