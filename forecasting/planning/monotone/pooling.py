"""Draws each series' regression toward that of its peers, and theirs toward that of all: empirical Bayes."""

from typing import NamedTuple

import numpy as np

from forecasting.records import Record

_ROUNDS = 8
_WIDEST_SPREAD = 1.0
"""The prior of a coefficient before any evidence. Inputs are scaled so that this is a large effect."""
_LEAST_SPREAD_SHARE, _LEAST_SPREAD = 0.1, 1e-6
"""Series may differ by this share of the common coefficient, and by so much, even if those of the fit did not."""


class Pool(Record):
    """What the series of the fit had in common. Row 0 is for all of them, and each further row for a group of peers."""

    means: tuple[tuple[float, ...], ...]
    """(rows, inputs), as is `spreads`."""
    spreads: tuple[tuple[float, ...], ...]
    """The standard deviations between series."""
    errors: tuple[float, ...]
    """The standard errors of the first row of `means`."""
    noise: float
    """The median variance of the residuals."""


class NormalEquations(NamedTuple):
    """Those of each series, or of each group, over the variance of its noise."""

    gram: np.ndarray
    """(series, inputs, inputs)."""
    moments: np.ndarray
    """(series, inputs)."""

    def solved(self, means: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and their standard errors under a normal prior, which may differ by series."""
        covariances = self._covariances(spreads)
        errors = np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2)))
        return np.einsum("sij,sj->si", covariances, self.moments + means / spreads**2), errors

    def _covariances(self, spreads: np.ndarray) -> np.ndarray:
        return np.linalg.inv(self.gram + np.eye(self.gram.shape[1]) / spreads[..., None] ** 2)

    def of_groups(self, spreads: np.ndarray, groups: np.ndarray, count: int) -> "NormalEquations":
        """The equations for the mean of each of `count` groups, about which its series scatter by `spreads`."""
        shares = self._covariances(spreads) / spreads[:, None] ** 2
        gram, moments = np.zeros((count, *self.gram.shape[1:])), np.zeros((count, self.gram.shape[1]))
        np.add.at(gram, groups, shares @ self.gram)
        np.add.at(moments, groups, np.einsum("sij,sj->si", shares, self.moments))
        return NormalEquations(gram, moments)

    def scatter(self, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """A better guess at `spreads`, by MacKay's rule: the squared distances, over the series that show their own."""
        values, errors = self.solved(means, spreads)
        return np.sqrt(((values - means) ** 2).sum(0) / np.maximum((1 - errors**2 / spreads**2).sum(0), 1))


def learn_pool(series: NormalEquations, groups: np.ndarray, count: int, noise: float) -> Pool:
    """The prior under which the `series` are likeliest. Each is in one of `count` groups."""
    widest = np.full(series.moments.shape[1], _WIDEST_SPREAD)
    within, between = widest, widest if count > 1 else widest * _LEAST_SPREAD
    for _ in range(_ROUNDS):
        of_groups = series.of_groups(within, groups, count)
        (overall,), (errors,) = of_groups.of_groups(between, np.zeros(count, int), 1).solved(0 * widest, widest)
        means = of_groups.solved(overall, between)[0]
        least = np.maximum(_LEAST_SPREAD_SHARE * np.abs(overall), _LEAST_SPREAD)
        within = np.maximum(np.minimum(series.scatter(means[groups], within), widest), least)
        between = np.maximum(of_groups.scatter(overall, between), _LEAST_SPREAD)
    # What is not known of a mean is added to the spread about it, so that later history can still correct it.
    spreads = np.hypot(within, np.hypot(of_groups.solved(overall, between)[1], errors))
    means[0], spreads[0] = overall, np.hypot(within, np.hypot(between, errors))
    return Pool(means=means.tolist(), spreads=spreads.tolist(), errors=errors.tolist(), noise=noise)
