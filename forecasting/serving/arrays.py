"""What one stage hands to the next: numbers or fixed-width text, which are stored without pickles."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from forecasting.models.contract import Forecast

Arrays = dict[str, np.ndarray]


def forecast_as_arrays(role: str, forecast: Forecast) -> Arrays:
    return {f"{role}.{name}": values for name, values in vars(forecast).items() if values is not None}


def forecast_of_arrays(role: str, arrays: Arrays) -> Forecast:
    prefix = f"{role}."
    return Forecast(**{name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)})


def labels_as_arrays(labels: pd.DataFrame, columns: Sequence[str]) -> Arrays:
    return {f"label{position}": labels[column].to_numpy(str) for position, column in enumerate(columns)}


def labels_of_arrays(arrays: Arrays, columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({column: arrays[f"label{position}"] for position, column in enumerate(columns)})


def joined(parts: Iterable[Arrays]) -> Arrays:
    """The arrays of all shards, one after another."""
    first, *others = parts
    return {name: np.concatenate([first[name], *(other[name] for other in others)]) for name in first}
