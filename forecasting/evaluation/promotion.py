"""Which recipe deserves to serve: a pure decision on backtest losses."""

from collections.abc import Mapping, Sequence

import numpy as np

from forecasting.models.families import BASELINE
from forecasting.records import Record

CONFIDENCE = 0.95
_DRAWS = 1000
"""Of the bootstrap."""
_LUCK = 0.15
"""One model displaces the ensemble with a lead that is surely above this, or with a plain one.

The best of a dozen is picked in hindsight, while the ensemble is scored with the weights that it had at each cutoff.
"""
_LARGE_LEAD, _PLAIN_LEAD = 0.25, 0.5
"""In a few overlapping windows, a large lead is often luck."""


class Gain(Record):
    """The share by which a challenger's error lies below the champion's."""

    share: float
    at_least: float | None
    """Its one-sided lower confidence bound; None where there is too little to resample."""


class Decision(Record):
    winner: str
    """The leaderboard entry to fit on all the data."""
    reason: str
    gain: Gain | None = None


def _resampled_variance(saved: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> float:
    """The bootstrap variance of sum(saved) / sum(base), with the pairs drawn together."""
    draws = rng.integers(len(base), size=(_DRAWS, len(base)))
    bases = base[draws].sum(axis=1)
    return float(np.var(saved[draws].sum(axis=1)[bases > 0] / bases[bases > 0]))


def _cell_variance(residuals: np.ndarray) -> float:
    """What the noise of single cells adds to the spread of the windows' sums. The series' spread holds it too."""
    centred = residuals - residuals.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return float((centred**2).sum())


def paired_gain(champion: np.ndarray, challenger: np.ndarray, cutoffs: Sequence[int], horizon: int) -> Gain:
    """Compare two (series, cutoffs) arrays of losses on the cells that both score.

    Whole series are resampled, since a series' windows are alike, and so are whole windows, since
    one shock hits every series. The two uncertainties add up.
    """
    from scipy.special import stdtrit

    both = np.isfinite(champion) & np.isfinite(challenger)
    base, saved = np.where(both, champion, 0.0), np.where(both, champion - challenger, 0.0)
    if base.sum() <= 0:
        return Gain(share=0.0, at_least=None)
    share = float(saved.sum() / base.sum())
    series, windows = both.any(axis=1), both.any(axis=0)
    rng = np.random.default_rng(0)

    squared_widths = []
    if (count := int(series.sum())) > 1:
        variance = _resampled_variance(saved.sum(axis=1)[series], base.sum(axis=1)[series], rng)
        # These are the very series that will be forecast, so each further window adds degrees of freedom.
        freedom = (count - 1) * windows.sum()
        squared_widths.append(stdtrit(freedom, CONFIDENCE) ** 2 * variance * (1 + 1 / freedom))
    if (count := int(windows.sum())) > 1:
        # Overlapping windows share errors, so they differ less than independent ones would and their
        # mean is less sure. Their overlap gives the correction, and the degrees of freedom.
        starts = np.asarray(cutoffs)[windows]
        overlap = np.clip(1 - np.abs(starts[:, None] - starts) / horizon, 0, None)
        centred = overlap - overlap.mean(axis=0)
        freedom = np.trace(centred) ** 2 / np.trace(centred @ centred)
        variance = _resampled_variance(saved.sum(axis=0)[windows], base.sum(axis=0)[windows], rng)
        variance = max(0.0, variance - _cell_variance((saved - share * base)[series][:, windows]) / base.sum() ** 2)
        variance *= count * overlap.mean() / (1 - overlap.mean())
        squared_widths.append(stdtrit(freedom, CONFIDENCE) ** 2 * variance)
    return Gain(share=share, at_least=share - float(np.sqrt(sum(squared_widths))) if squared_widths else None)


def _leads_plainly(losses: Mapping[str, np.ndarray], lead: float, cutoffs: Sequence[int], horizon: int) -> bool:
    """Whether the best entry, with this `lead` over the ensemble, wins however few the windows are.

    An ensemble soon learns to follow a member that is far better than the rest. So where the lead over it is only
    large, the lead over the next model decides.
    """
    best, *others = (loss for name, loss in losses.items() if name != "ensemble")
    if others and _LARGE_LEAD <= lead < _PLAIN_LEAD:
        lead = paired_gain(others[0], best, cutoffs, horizon).share
    return lead >= _PLAIN_LEAD


def _contender(losses: Mapping[str, np.ndarray], cutoffs: Sequence[int], horizon: int) -> tuple[str, str]:
    """The entry that challenges the champion, and why.

    Of many models one often leads by luck, so the ensemble is preferred to the best unless that clearly beats it.
    An ensemble that has not even beaten the baseline gets no such preference.
    """
    ranking = list(losses)
    best = ranking[0]
    ahead_of_baseline = ranking[: ranking.index(BASELINE)] if BASELINE in ranking else ranking
    if best != "ensemble" and "ensemble" in ahead_of_baseline:
        gain = paired_gain(losses["ensemble"], losses[best], cutoffs, horizon)
        sure = (gain.at_least or 0) > _LUCK
        if gain.share > 0 and not sure and not _leads_plainly(losses, gain.share, cutoffs, horizon):
            why = f"The ensemble is the safer choice: {best} leads it by {gain.share:.1%}, which may be luck."
            return "ensemble", why
    return best, f"The lowest backtest error is that of {best}."


def decide(
    losses: Mapping[str, np.ndarray], champion: str | None, cutoffs: Sequence[int], horizon: int, margin: float
) -> Decision:
    """Choose among the entries of `losses`, which come best first. `champion` names the incumbent's."""
    best, why = _contender(losses, cutoffs, horizon)
    if champion is None or champion == best:
        return Decision(winner=best, reason=why)

    gain = paired_gain(losses[champion], losses[best], cutoffs, horizon)
    if gain.share <= 0:
        reason = "No challenger has less backtest error."
        if paired_gain(losses[champion], next(iter(losses.values())), cutoffs, horizon).share > 0:
            reason = f"{why} But it has no less backtest error than the champion's recipe, {champion}."
        return Decision(winner=champion, gain=gain, reason=reason)
    lead = f"The challenger, {best}, has {gain.share:.1%} less backtest error than the champion's recipe, {champion}"
    if gain.at_least is None:
        return Decision(winner=champion, gain=gain, reason=f"{lead}, but there is too little data to trust that.")
    support = f"a paired bootstrap supports at least {gain.at_least:.1%}"
    if gain.at_least > margin:
        return Decision(winner=best, gain=gain, reason=f"{lead}, and {support}: above the margin of {margin:.1%}.")
    return Decision(winner=champion, gain=gain, reason=f"{lead}, but {support}: not above the margin of {margin:.1%}.")
