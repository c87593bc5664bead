"""One member's forecasts of the nodes of a hierarchy, from one cutoff of a backtest."""

import numpy as np

from forecasting.models.contract import LEVELS
from forecasting.models.effects.adjustment import Adjustment
from forecasting.models.member import Member
from forecasting.models.preparation.closure_flags import ClosureFlags
from forecasting.panel.panel import Panel
from forecasting.planning.hierarchy.node_sums import Children, NodeSums
from forecasting.planning.hierarchy.nodes import Nodes


def present_at(panel: Panel, cutoff: int) -> np.ndarray:
    """(series,): whether it had a history after `cutoff` periods, and had not retired."""
    observed = ~np.isnan(panel.known_at(cutoff).target + panel.truth_at(cutoff))
    reported = observed if panel.masked is None else observed | ~np.isnan(panel.masked[:, :cutoff])
    return np.asarray(observed.any(axis=1) & reported[:, -(panel.retire_after or cutoff) :].any(axis=1))


def forecast_nodes(
    member: Member, nodes: Nodes, panel: Panel, known: Panel, adjustment: Adjustment, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles (nodes, reach, LEVELS) of each node's mean series, and whether they are sound (nodes, reach).

    `known` is what the member is shown of `panel`, without the `adjustment`. Nodes that need no forecast have zeros.
    """
    modelled = nodes.modelled(present_at(panel, known.length))
    sums, rows = NodeSums(modelled, member.problem.season), np.arange(len(modelled.rows))
    sums.add(Children.of(panel, known, adjustment, ClosureFlags.from_state(member.state)))
    quantiles = np.zeros((len(nodes), member.problem.reach, len(LEVELS)))
    sound = np.zeros(quantiles.shape[:2], bool)
    quantiles[modelled.rows], sound[modelled.rows] = sums.predict(member, sums.history(rows), rows, device)
    return quantiles, sound
