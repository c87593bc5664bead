"""Writes the archive of a small home, as the installed release stores it. All its data is generated.

    python tests/releases/make_home.py tests/releases/format-1.tar.xz

Run it once for each new format version, with the release that introduces it. An archive is never made again: its
worth is that old code wrote it.
"""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

FOLDER = Path("/tmp/team")
"""MLflow and the requests store absolute paths, so this one is in the archive."""
WEEKDAYS = np.array([0.9, 0.85, 0.9, 1.0, 1.25, 1.4, 0.7])

SALES = {
    "source": "sales.csv",
    "id": "store",
    "time": "date",
    "target": "units",
    "horizon": 7,
    "static": ["region", "area"],
    "future": ["price", "event"],
    "past": ["footfall"],
    "holidays": "FR",
    "backtest": {"windows": 1},
}
VISITS = {
    "source": "visits.csv",
    "id": "page",
    "time": "hour",
    "target": "visits",
    "horizon": 6,
    "timezone": "Europe/Paris",
    "outliers": True,
    "backtest": {"windows": 1},
    "models": {
        "gru": {"hidden": 8},
        "xgboost": {"rounds": 10},
        "sklearn": {"estimator": "Ridge"},
        "random_forest": {"trees": 4, "depth": 4},
    },
}


def sales(random: np.random.Generator) -> pd.DataFrame:
    """Daily sales with every kind of covariate. The last 7 days hold only the future columns."""
    dates, parts = pd.date_range("2023-04-01", "2024-05-07"), []
    for number, store in enumerate(["0150", "150", "NA", "north"]):
        price = random.choice([2.0, 2.0, 2.0, 1.6], len(dates))
        event = random.choice(["", "fair", "match"], len(dates), p=[0.9, 0.05, 0.05])
        level = (80 + 30 * number) * np.exp(random.normal(0, 0.02, len(dates)).cumsum())
        units = random.poisson(level * WEEKDAYS[dates.day_of_week] * (2 / price) ** 0.2 * (1 + 0.05 * (event != "")))
        columns = {"store": store, "date": dates, "units": units, "region": "ew"[number % 2], "area": 120.5 * number}
        rows = pd.DataFrame(columns | {"price": price, "event": event, "footfall": random.poisson(3 * units)})
        rows.loc[dates > "2024-04-30", ["units", "footfall"]] = np.nan
        parts.append(rows)
    return pd.concat(parts)


def visits(random: np.random.Generator) -> pd.DataFrame:
    """Hourly counts that are spiky enough for the log transform."""
    hours = pd.date_range("2024-04-05", "2024-04-30 23:00", freq="h")
    cycle = np.exp(np.sin(2 * np.pi * hours.hour / 24))
    return pd.concat(
        pd.DataFrame(
            {"page": page, "hour": hours, "visits": (size * cycle * random.lognormal(0, 0.9, len(hours))) // 1}
        )
        for page, size in {"home": 400, "help": 50}.items()
    )


def forecasting(*arguments: str) -> str:
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("FORECASTING", "MLFLOW"))}
    command = [sys.executable, "-m", "forecasting", *arguments]
    return subprocess.check_output(command, cwd=FOLDER, env=environment, text=True)


def keep_forecast(name: str, version: int) -> None:
    published = FOLDER / f".forecasting/store/forecasts/{name}/latest/forecast.parquet"
    shutil.copyfile(published, FOLDER / f"{name}-by-version-{version}.parquet")


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uname = member.gname = ""
    return member


def main(archive: Path) -> None:
    FOLDER.mkdir()
    random = np.random.default_rng(0)
    for name, keys, rows in (("sales", SALES, sales(random)), ("visits", VISITS, visits(random))):
        rows.to_csv(FOLDER / f"{name}.csv", index=False)
        (FOLDER / f"{name}.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))

    print(forecasting("run", "sales.yaml", "--as-of", "2024-04-24"))
    print(forecasting("run", "sales.yaml", "--as-of", "2024-05-01"))
    keep_forecast("sales", 2)
    print(forecasting("rollback", "sales.yaml"))
    keep_forecast("sales", 1)
    (FOLDER / "sales-shown.csv").write_text(forecasting("show", "sales.yaml"))
    print(forecasting("run", "visits.yaml", "--as-of", "2024-05-01"))
    keep_forecast("visits", 1)

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(FOLDER, FOLDER.name, filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
