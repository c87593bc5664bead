import numpy as np
import pandas as pd

from forecasting.panel.panel import Panel


def panel_of(target, reach=7, static=None, **fields):
    target = np.atleast_2d(np.asarray(target, float))
    series, length = target.shape
    return Panel(
        ids=pd.DataFrame({"id": [f"s{n:04}" for n in range(series)]}),
        times=pd.date_range("2020-01-06", periods=length + reach),
        frequency="D",
        target=target,
        static=pd.DataFrame(static, index=range(series)),
        **fields,
    )
