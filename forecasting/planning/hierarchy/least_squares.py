"""How far each series' mean must move so that the series and their nodes agree."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SUREST_NODE = 1e-3
"""A node's spread counts as at least this share of the sum of its series' spreads, so that certain nodes may differ."""
_TOLERANCE, _MOST_ITERATIONS = 1e-10, 1000


def least_moves(members: "csr_array", spread: np.ndarray, shortfall: np.ndarray, node_spread: np.ndarray) -> np.ndarray:
    """(series, steps): the moves that minimise the sum of every series' and node's squared move over its spread.

    `shortfall` (nodes, steps) is how far each node's mean lies above the sum of its `members` (nodes, series). A series
    without `spread` stays where it is, and a node with an infinite one has no say.

    The textbook weight is the variance. But the errors of a node's series go together, so their sum is less sure than
    their variances suggest, and weights of one over the spread do better.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    members = members.astype(float)
    to_series, of_series = members.T.tocsr(), members @ spread
    heard = np.isfinite(node_spread) & (of_series > 0)
    own = np.where(heard, np.maximum(node_spread, _SUREST_NODE * of_series), 1)
    # The system is scaled to a diagonal of ones, in which conjugate gradients take some tens of iterations.
    scale = heard / np.sqrt(own + of_series)

    def moves(scaled_pulls: np.ndarray) -> np.ndarray:
        return np.asarray(spread * (to_series @ (scale * scaled_pulls.reshape(scale.shape))))

    def closed_shortfall(scaled_pulls: np.ndarray) -> np.ndarray:
        by_nodes = own * scale * scaled_pulls.reshape(scale.shape)
        return np.ravel(scale * (by_nodes + members @ moves(scaled_pulls)))

    if not heard.any():
        return np.zeros_like(spread)
    system = LinearOperator((scale.size, scale.size), closed_shortfall, dtype=float)
    return moves(cg(system, np.ravel(scale * shortfall), rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS)[0])
