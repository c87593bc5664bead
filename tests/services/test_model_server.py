"""`mlflow models serve`, by the manual's own commands."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import requests

from forecasting.local.processes import Processes
from forecasting.local.servers import answers
from tests.seaweed import free_ports
from tests.shop import sales
from tests.test_docs import blocks


def test_the_served_champion_gives_the_published_forecast_and_says_why_it_refuses(shop, home):
    history = sales(stores=("0150", "150", "NA", "1e3"))
    history.loc[100, "units"] = None
    shop.deliver(history).configure(totals=[7]).do("run")
    published = shop.forecast.drop(columns="revision")

    def check(answer):
        served = pd.DataFrame(answer["predictions"]).astype(published.dtypes.to_dict())
        pd.testing.assert_frame_equal(served, published)

    port = str(free_ports(1)[0])
    serve, ask = (block.replace("5002", port) for block in blocks("docs/consumers.md", "sh") if "5002" in block)
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": f"sqlite:///{home}/mlflow.db",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with Processes(shop.folder / "logs") as processes:
        processes.start("server", ["sh", "-c", serve], environment, shop.folder)
        processes.wait_for("server", partial(answers, f"http://127.0.0.1:{port}/ping"))
        check(json.loads(subprocess.run(ask, shell=True, cwd=shop.folder, capture_output=True, check=True).stdout))

        post = partial(requests.post, f"http://127.0.0.1:{port}/invocations")
        from_excel = history.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")
        check(post(from_excel, headers={"Content-Type": "text/csv"}).json())
        body = {"dataframe_records": json.loads(history.astype({"date": str}).to_json(orient="records"))}
        check(post(json=body).json())
        totals = post(json=body | {"params": {"table": "totals"}}).json()["predictions"]
        assert {row["store"] for row in totals} == set(history["store"])

        refused = post(json=body | {"params": {"table": "scenarios"}})
        assert refused.status_code == 400
        assert "This model has no table 'scenarios'" in refused.json()["message"]
