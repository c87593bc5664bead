"""What `monotone` costs in error, and what a price cut does to the forecast with and without it.

    python -m benchmarks.monotone FOLDER orange_juice price
    python -m benchmarks.monotone FOLDER stallion price_actual

FOLDER holds sets as for `benchmarks.accuracy`. The last horizon is held out, or with `--earlier` one before it.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd

import forecasting
from benchmarks.accuracy.suite import ROLES, Suite

_CUT = 0.9


class EarlierSuite(Suite):
    """Each set without its last `horizons`."""

    def __init__(self, folder: Path, horizons: int) -> None:
        super().__init__(folder)
        self._horizons = horizons

    def rows(self, name: str) -> pd.DataFrame:
        rows = super().rows(name)
        times = rows["ds"].drop_duplicates().sort_values()
        return rows[rows["ds"] <= times.iloc[-1 - self._horizons * self.task(name)["horizon"]]]


def measure(suite: Suite, name: str, price: str, **keys: object) -> dict[str, float]:
    """The errors, and the answer to a second prediction with lower prices throughout the horizon."""
    with tempfile.TemporaryDirectory() as folder:
        suite.write_input(name, Path(folder, "rows.parquet"))
        rows = pd.read_parquet(Path(folder, "rows.parquet"))
    roles = {role: value for role, value in suite.task(name).items() if role in ROLES}
    started = time.process_time()
    model = forecasting.fit(rows, id="unique_id", time="ds", target="y", **roles, **keys)
    base = model.predict(rows)
    seconds = time.process_time() - started
    cut = model.predict(rows.assign(**{price: rows[price].mask(rows["ds"] >= base["ds"].min(), _CUT * rows[price])}))
    values = ["mean", *(f"p{n}0" for n in range(1, 10))]
    before, after = (forecast.groupby("unique_id")["mean"].sum() for forecast in (base, cut))
    return suite.score(name, base) | {
        "series": len(before),
        "totals that fall": (after < before).sum(),
        "series with any value that falls": base["unique_id"][(cut[values] < base[values]).any(axis=1)].nunique(),
        "median rise, %": 100 * ((after / before)[before > 0].median() - 1),
        "CPU seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("set")
    parser.add_argument("price", help="the future column that is declared `down`, and cut by 10%%")
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--earlier", type=int, default=0, help="the horizons to drop from the end of the set")
    options = parser.parse_args()
    suite = EarlierSuite(options.folder, options.earlier)
    results = {
        label: measure(suite, options.set, options.price, preset=options.preset, monotone=monotone)
        for label, monotone in {"without": {}, "with monotone": {options.price: "down"}}.items()
    }
    print(pd.DataFrame(results).round(4).to_string())


if __name__ == "__main__":
    main()
