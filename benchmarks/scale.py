"""The cost of many series, and Prophet beside it. Each job prints one line of JSON per measurement.

The real pages are repeated with noise to measure cost. Accuracy is measured on the real pages alone.
"""

import argparse
import json
import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml

from benchmarks.process import measure

HORIZON = 60
PROPHET_PAGES = 200


def read_pages(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col="Page").astype(float).copy()


def copies(pages: pd.DataFrame, series: int) -> Iterator[pd.DataFrame]:
    random = np.random.default_rng(0)
    for copy, first in enumerate(range(0, series, len(pages))):
        some = pages[: series - first]
        noise = random.lognormal(0, 0.1, some.shape) * random.lognormal(0, 0.5, (len(some), 1))
        yield (some * noise).round().set_axis(some.index + f"_{copy}")


def _write(tables: Iterator[pd.DataFrame], path: Path, wide: bool) -> None:
    def shaped(table: pd.DataFrame) -> pa.Table:
        if wide:
            return pa.Table.from_pandas(table.reset_index(), preserve_index=False)
        long = table.set_axis(pd.DatetimeIndex(table.columns, name="date").date, axis=1).stack()
        return pa.Table.from_pandas(long.rename_axis(["Page", "date"]).reset_index(name="views"), preserve_index=False)

    first = shaped(next(tables))
    with (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter)(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(shaped(table))


def write_pipeline(folder: Path, name: str, tables: Iterator[pd.DataFrame], form: str) -> Path:
    """A folder with the data and its pipeline file. It stays, for a look at the store."""
    (place := folder / name).mkdir(parents=True)
    layout, suffix = form.split("-")
    _write(tables, place / f"pages.{suffix}", wide=layout == "wide")
    keys = {"source": f"pages.{suffix}", "id": "Page", "time": "date", "target": "views", "horizon": HORIZON}
    (place / "pages.yaml").write_text(yaml.safe_dump(keys))
    return place


def _prophet(history: pd.Series) -> np.ndarray:
    """One fit for one page, on the log scale, which suits these spiky counts better than the default."""
    from prophet import Prophet

    logging.getLogger("cmdstanpy").disabled = True
    model = Prophet(uncertainty_samples=0).fit(pd.DataFrame({"ds": history.index, "y": np.log1p(history.to_numpy())}))
    return np.expm1(model.predict(model.make_future_dataframe(HORIZON, include_history=False))["yhat"].clip(0))


def _smape(truth: np.ndarray, forecast: np.ndarray) -> float:
    size = np.abs(truth) + np.abs(forecast)
    return float(np.nanmean(200 * np.abs(truth - forecast) / np.where(size == 0, 1, size)))


def _against_prophet(pages: pd.DataFrame, folder: Path) -> dict[str, float]:
    history = pages.iloc[:, :-HORIZON]
    place = write_pipeline(folder, "real", iter([history]), "wide-csv")
    measure(place, "run", "pages.yaml")
    rows = pd.read_parquet(place / ".forecasting/store/forecasts/pages/latest/forecast.parquet")
    sample = pages.sample(PROPHET_PAGES, random_state=0).index
    ours = rows.pivot(index="Page", columns="step", values="p50").loc[sample].to_numpy()

    histories = [history.loc[page] for page in sample]
    with ProcessPoolExecutor() as pool:
        list(pool.map(_prophet, histories[: 2 * (os.cpu_count() or 1)]))  # Its imports are not timed.
        start = time.perf_counter()
        theirs = np.array(list(pool.map(_prophet, histories)))
        seconds = time.perf_counter() - start
    truth = pages.loc[sample].to_numpy()[:, -HORIZON:]
    return {
        "prophet_seconds_per_page": seconds / PROPHET_PAGES,
        "prophet_smape": _smape(truth, theirs),
        "our_smape": _smape(truth, ours),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("pages", type=Path, help="a CSV file with a row per Page and a column per day")
    parser.add_argument("folder", type=Path, help="a new folder for the data and the stores; about 10 GB")
    default = ["prophet", "long-csv:12500:check", "wide-csv:14500:run", "wide-csv:145000:run,forecast"]
    parser.add_argument(
        "jobs", nargs="*", default=[*default, "long-parquet:145000:run"], metavar="FORM:SERIES:COMMANDS"
    )
    options = parser.parse_args()
    pages = read_pages(options.pages)
    for job in options.jobs:
        if job == "prophet":
            print(json.dumps(_against_prophet(pages, options.folder)), flush=True)
            continue
        form, series, commands = job.split(":")
        place = write_pipeline(options.folder, f"{form}-{series}", copies(pages, int(series)), form)
        for command in commands.split(","):
            cost = measure(place, command, "pages.yaml", log=place / f"{command}.log")
            print(json.dumps({"form": form, "series": int(series), "command": command} | cost), flush=True)


if __name__ == "__main__":
    main()
