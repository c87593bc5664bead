# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["hierarchicalforecast==1.5.3", "statsforecast==2.1.1", "pyarrow"]
# ///
"""AutoETS on every node, reconciled by MinT, with nine quantiles. Usage: INPUT TASK OUTPUT."""

import json
import sys

import pandas as pd
from hierarchicalforecast.core import HierarchicalReconciliation
from hierarchicalforecast.methods import MinTrace
from hierarchicalforecast.utils import aggregate
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

INTERVALS = [20, 40, 60, 80]

if __name__ == "__main__":
    history, task = pd.read_parquet(sys.argv[1]).assign(total="total"), json.loads(sys.argv[2])
    nodes, sums, tags = aggregate(history, [["total", *grouping] for grouping in task["groupings"]])
    frequency = pd.infer_freq(pd.DatetimeIndex(history["ds"].unique()).sort_values())
    peer = StatsForecast([AutoETS(season_length=task["season"])], freq=frequency, n_jobs=-1)
    base = peer.forecast(df=nodes, h=task["horizon"], level=INTERVALS, fitted=True)
    reconciliation = HierarchicalReconciliation([MinTrace("mint_shrink")])
    fitted = peer.forecast_fitted_values()
    reconciliation.reconcile(base, S_df=sums, tags=tags, Y_df=fitted, level=INTERVALS).to_parquet(sys.argv[3])
