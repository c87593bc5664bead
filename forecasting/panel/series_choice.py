"""Rows that choose series by the text of id and static columns."""

import numpy as np
import pandas as pd

from forecasting.config.flag_labels import PLAIN_FLAGS


def chosen_series(choices: pd.DataFrame, labels: pd.DataFrame) -> np.ndarray:
    """(2, pairs): the position of each choice with that of each of its series. An empty cell chooses any."""
    choices, labels = choices.replace(PLAIN_FLAGS), labels[choices.columns].replace(PLAIN_FLAGS)
    filled = (choices != "").to_numpy(bool)
    patterns, pattern_of = np.unique(filled, axis=0, return_inverse=True)
    pairs = [np.zeros((2, 0), int)]
    for number, pattern in enumerate(patterns):
        columns, positions = list(choices.columns[pattern]), np.flatnonzero(pattern_of == number)
        # The columns are numbered, so that none can clash with the names given here.
        wanted = pd.DataFrame(choices[columns].to_numpy()[positions]).assign(choice=positions)
        found = pd.DataFrame(labels[columns].to_numpy()).assign(series=range(len(labels)))
        merged = wanted.merge(found, on=list(range(len(columns)))) if columns else wanted.merge(found, how="cross")
        pairs.append(merged[["choice", "series"]].to_numpy(int).T)
    return np.concatenate(pairs, axis=1)
