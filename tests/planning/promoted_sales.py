"""Generated daily sales whose every effect is known."""

import numpy as np
import pandas as pd

HORIZON, DAYS = 14, 280
KEYS = {"id": "shop", "time": "date", "target": "units", "horizon": HORIZON, "static": "region"}
WEEK = np.array([-12, -9, -6, -3, 3, 18, 9])
FAIR_DAYS = np.array([20, 67, 110, 152, 199, 243, DAYS + 4])
DATES = pd.date_range("2024-01-01", periods=DAYS + HORIZON)
FAIRS = pd.DataFrame({"name": "fair", "start": DATES[FAIR_DAYS]})


def promoted_sales(shops=8, seed=0):
    """Each cause's true effect is in the column `true_<cause>`. The last HORIZON days have no `units`."""
    random, shape = np.random.default_rng(seed), (shops, len(DATES))
    promo = 1.0 * (random.random(shape) < 0.15)
    price = random.choice([4.0, 4.5, 5.0, 5.0, 5.0, 5.5, 6.0], shape)
    truth = {
        "base": random.uniform(90, 130, (shops, 1)) + np.zeros(shape),
        "calendar": WEEK[DATES.day_of_week] + np.zeros(shape),
        "promo": 30 * promo,
        "price": -15 * (price - 5),
        "fair": 40.0 * np.isin(np.arange(len(DATES)), FAIR_DAYS) + np.zeros(shape),
    }
    units = sum(truth.values()) + random.normal(0, 1.5, shape)
    units[:, DAYS:] = np.nan
    columns = {"units": units, "promo": promo, "price": price, "noise": random.normal(size=shape)}
    columns |= {f"true_{cause}": effect for cause, effect in truth.items()}
    rows = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    shop = np.repeat(np.arange(shops), len(DATES))
    labels = {"shop": [f"{number:03}" for number in shop], "region": np.where(shop % 2, "north", "south")}
    return rows.assign(**labels, date=np.tile(DATES, shops))


def ahead(rows):
    return rows[rows["date"] >= DATES[DAYS]].reset_index(drop=True)


def replanned(rows, chosen=True, **changes):
    """`changes` are functions of a column, which apply to the `chosen` rows of the horizon."""
    planned = (rows["date"] >= DATES[DAYS]) & chosen
    return rows.assign(**{name: rows[name].mask(planned, change(rows[name])) for name, change in changes.items()})
