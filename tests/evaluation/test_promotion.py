import numpy as np
import pytest

from forecasting.evaluation.promotion import decide, paired_gain

HORIZON = 12


def simulated_losses(rng, series, cutoffs, better, shock=0.05):
    """Two recipes' losses. They share most of each error; the rest is each one's own, by series, by date and by cell.

    Errors are drawn per date and averaged over each window, so overlapping windows share them.
    """
    dates = cutoffs[-1] + HORIZON
    size = rng.lognormal(0, 0.6, (series, 1))
    shared = size * rng.gamma(2, 0.5, (series, dates)) * rng.lognormal(0, 0.2, dates)

    def own():
        suited = rng.normal(0, 0.05, (series, 1))  # To some series more than to others, but no more on the whole.
        factor = np.exp(suited - np.average(suited, weights=size)) * rng.lognormal(0, shock, dates)
        errors = shared * factor * rng.lognormal(0, 0.25, (series, dates))
        return np.stack([errors[:, cutoff : cutoff + HORIZON].mean(axis=1) for cutoff in cutoffs], axis=1)

    return own(), own() * (1 - better)


def switches(series, cutoffs, better, **noise):
    count = 0
    for seed in range(200):
        champion, challenger = simulated_losses(np.random.default_rng(seed), series, cutoffs, better, **noise)
        losses = dict(sorted({"old": champion, "new": challenger}.items(), key=lambda item: item[1].mean()))
        count += decide(losses, "old", cutoffs, HORIZON, margin=0.01).winner == "new"
    return count / 200


APART, OVERLAPPING = (0, 12, 24, 36, 48), (0, 3, 6, 9)


@pytest.mark.parametrize("cutoffs", [APART, OVERLAPPING])
@pytest.mark.parametrize(("series", "shock"), [(1, 0.05), (2, 0.05), (5, 0.05), (200, 0.05), (200, 0.4)])
def test_equally_good_recipes_rarely_switch(series, shock, cutoffs):
    assert switches(series, cutoffs, better=0, shock=shock) <= 0.05


def test_a_challenger_five_percent_better_over_200_series_wins():
    assert switches(200, APART, better=0.05) >= 0.9


def test_a_far_better_challenger_wins_on_one_series():
    assert switches(1, APART, better=0.4) >= 0.9


def test_a_gain_in_each_of_a_few_series_counts_however_unequal():
    champion = np.random.default_rng(0).gamma(20, size=(3, 5))
    losses = {"new": champion * np.array([[0.95], [0.75], [0.55]]), "old": champion}
    assert decide(losses, "old", APART, HORIZON, margin=0.01).winner == "new"


def test_a_sure_gain_within_the_margin_does_not_switch():
    champion = np.random.default_rng(0).gamma(2, size=(50, 5))
    decision = decide({"new": champion * 0.995, "old": champion}, "old", APART, HORIZON, margin=0.01)
    assert decision.winner == "old"
    assert decision.gain.at_least == pytest.approx(0.005)


def test_one_series_in_one_window_is_no_evidence():
    decision = decide({"new": np.array([[1.0]]), "old": np.array([[9.0]])}, "old", (0,), HORIZON, margin=0.01)
    assert decision.winner == "old"
    assert "too little data" in decision.reason


def test_only_cells_that_both_score_are_compared():
    champion, challenger = np.array([[2.0, 100.0], [2.0, 2.0]]), np.array([[1.0, np.nan], [1.0, 1.0]])
    assert paired_gain(champion, challenger, (0, 12), HORIZON).share == 0.5


@pytest.mark.parametrize(("factor", "winner"), [(0.9, "ensemble"), (0.8, "ets"), (0, "ets"), (1, "ets")])
def test_one_model_displaces_the_ensemble_only_with_a_clear_lead_or_a_tie(factor, winner):
    blended = np.random.default_rng(0).gamma(2, size=(50, 5))
    assert decide({"ets": blended * factor, "ensemble": blended}, None, APART, HORIZON, margin=0.01).winner == winner


@pytest.mark.parametrize(
    ("factors", "winner"),
    [
        ({"seasonal_naive": 1, "ensemble": 1.07}, "seasonal_naive"),
        ({"ets": 0.99, "seasonal_naive": 1, "ensemble": 1.005}, "ets"),
        ({"ets": 0.99, "ensemble": 0.995, "seasonal_naive": 1}, "ensemble"),
    ],
)
def test_an_ensemble_that_is_worse_than_seasonal_naive_is_not_the_safer_choice(factors, winner):
    """One series in one window, so that no lead is sure."""
    losses = {name: np.full((1, 1), factor) for name, factor in factors.items()}
    decision = decide(losses, None, (0,), HORIZON, margin=0.01)
    assert (decision.winner, "safer" in decision.reason) == (winner, winner == "ensemble")


@pytest.mark.parametrize(
    ("factors", "winner"),
    [([0.4, 0.6, 1.1], "ensemble"), ([0.69, 0.7, 0.71], "gru"), ([0.05, 0.1, 0.9], "gru")],
    ids=["a large lead that comes and goes", "a steady lead", "half the error"],
)
def test_in_a_few_overlapping_windows_one_model_needs_a_sure_or_a_plain_lead(factors, winner):
    losses = {"gru": np.array([factors]), "ensemble": np.ones((1, 3))}
    assert decide(losses, None, (0, 2, 4), HORIZON, margin=0.01).winner == winner


@pytest.mark.parametrize(("next_model", "winner"), [(1.1, "ensemble"), (5, "plugin")])
def test_a_large_lead_counts_where_no_other_model_comes_near(next_model, winner):
    losses = {name: np.full((1, 1), loss) for name, loss in {"plugin": 0.7, "ensemble": 1, "ets": next_model}.items()}
    assert decide(losses, None, (0,), HORIZON, margin=0.01).winner == winner


def test_a_champion_that_stays_is_not_said_to_have_the_least_error_if_it_has_not():
    losses = {name: np.full((1, 1), error) for name, error in {"linear": 0.9, "ets": 0.95, "ensemble": 1}.items()}
    decision = decide(losses, "ets", (0,), HORIZON, margin=0.01)
    assert decision.winner == "ets"
    assert "linear leads it by 10.0%, which may be luck. But it has no less backtest error" in decision.reason
    assert decide(losses, "linear", (0,), HORIZON, margin=0.01).reason == "No challenger has less backtest error."
