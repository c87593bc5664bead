"""Writes sales.csv beside this file: generated daily sales of a small chain, and its plan for the next four weeks."""

from pathlib import Path

import numpy as np
import pandas as pd

FIRST_DAY, LAST_SALES, LAST_PLANNED = "2024-01-01", "2025-06-08", "2025-07-06"
STORES = pd.DataFrame(
    [("leeds", "north", 1.2), ("york", "north", 0.7), ("bath", "south", 0.8), ("dover", "south", 1.0)],
    columns=["store", "region", "size"],
)
ITEMS = pd.DataFrame(
    [
        ("cola", "drinks", 40, 2.0, -2.5),
        ("juice", "drinks", 15, 3.0, -2.5),
        ("cider", "drinks", 6, 4.0, -2.5),
        ("bread", "bakery", 60, 1.5, -0.5),
        ("scones", "bakery", 12, 2.5, -0.5),
        ("cake", "bakery", 3, 8.0, -0.5),
    ],
    columns=["item", "family", "usual_units", "list_price", "elasticity"],
)
BY_WEEKDAY = np.array([0.85, 0.8, 0.85, 0.95, 1.2, 1.45, 0.9])
"""From Monday on."""
PROMOTION_LIFT = {"drinks": 1.3, "bakery": 1.05}
"""What the display adds, beside the effect of the price."""
COST_SHARE = 0.5
"""An item costs the chain this share of its list price."""


def plan(seed: int = 0) -> pd.DataFrame:
    """A row for each store, item and day. Prices and promotions change on Mondays; none is planned for the future."""
    random = np.random.default_rng(seed)
    weeks = pd.DataFrame({"monday": pd.date_range(FIRST_DAY, LAST_PLANNED, freq="W-MON")})
    rows = STORES.merge(ITEMS, how="cross").merge(weeks, how="cross")
    past = rows["monday"] <= LAST_SALES
    rows["promo"] = (past & (random.random(len(rows)) < 0.15)).astype(int)
    on_promotion, otherwise = (random.choice(shares, len(rows)) for shares in ([0.8, 0.9, 1], [0.9, 1, 1, 1, 1.1]))
    rows["price"] = (rows["list_price"] * np.select([rows["promo"] == 1, past], [on_promotion, otherwise], 1)).round(2)
    rows["cost"] = COST_SHARE * rows["list_price"]
    rows = rows.merge(pd.DataFrame({"weekday": range(7)}), how="cross")
    return rows.assign(date=rows["monday"] + pd.to_timedelta(rows["weekday"], "D"))


def expected_units(rows: pd.DataFrame) -> pd.Series:
    """The true mean of each row of a `plan`."""
    by_price = (rows["price"] / rows["list_price"]) ** rows["elasticity"]
    by_promotion = rows["family"].map(PROMOTION_LIFT) ** rows["promo"]
    return rows["size"] * rows["usual_units"] * BY_WEEKDAY[rows["weekday"]] * by_price * by_promotion


def draw_units(rows: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
    """One outcome. A series has good weeks and bad ones, so the errors of its days go together."""
    weeks = rows.groupby(["store", "item", "monday"]).ngroup().to_numpy()
    return random.poisson(expected_units(rows) * random.gamma(100, 1 / 100, weeks.max() + 1)[weeks])


def sales(seed: int = 0) -> pd.DataFrame:
    rows = plan(seed)
    rows["units"] = pd.array(draw_units(rows, np.random.default_rng([seed, 1])))
    rows.loc[rows["date"] > LAST_SALES, "units"] = pd.NA
    return rows[["date", "store", "region", "item", "family", "cost", "price", "promo", "units"]]


if __name__ == "__main__":
    sales().to_csv(Path(__file__).with_name("sales.csv"), index=False)
