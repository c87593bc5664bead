"""The fast metrics against slow, obvious ones."""

from statistics import fmean, mean

import numpy as np
import pytest

from forecasting.evaluation.metrics import Errors, scales
from forecasting.evaluation.target_errors import score_window
from forecasting.models.contract import LEVELS
from forecasting.models.levels import expectation, interpolate, normal_scores
from tests.panels import panel_of

THREE = (0.1, 0.5, 0.9)


def slow_wape(truth, median, weight):
    missed = sold = 0
    for point in np.ndindex(truth.shape):
        if not np.isnan(truth[point]):
            missed += weight[point[:2]] * abs(truth[point] - median[point])
            sold += weight[point[:2]] * abs(truth[point])
    return 100 * missed / sold


def slow_scores(truth, means, quantiles, scale, weight=None):
    weight = np.ones(scale.shape) if weight is None else weight

    def over_windows(term):
        averages, weights = [], []
        for window in np.ndindex(scale.shape):
            cells = zip(truth[window], means[window], quantiles[window], strict=True)
            terms = [float(term(y, m, q, scale[window])) for y, m, q in cells if not np.isnan(y)]
            if terms := [value for value in terms if not np.isnan(value)]:
                averages.append(mean(terms))
                weights.append(weight[window])
        return fmean(averages, weights)

    def loss(y, q):
        return mean(
            2 * (level * (y - x) if y >= x else (1 - level) * (x - y)) for level, x in zip(THREE, q, strict=True)
        )

    size = over_windows(lambda y, m, q, s: abs(y))
    return {
        "sql": over_windows(lambda y, m, q, s: loss(y, q) / s),
        "wql": over_windows(lambda y, m, q, s: loss(y, q)) / size,
        "mase": over_windows(lambda y, m, q, s: abs(y - q[1]) / s),
        "mae": over_windows(lambda y, m, q, s: abs(y - q[1])),
        "rmse": over_windows(lambda y, m, q, s: (y - m) ** 2) ** 0.5,
        "smape": over_windows(lambda y, m, q, s: 200 * abs(y - q[1]) / (abs(y) + abs(q[1])) if y or q[1] else 0),
        "mape": over_windows(lambda y, m, q, s: 100 * abs((y - q[1]) / y) if y else np.nan),
        "wape": slow_wape(truth, quantiles[..., 1], weight),
        "bias": over_windows(lambda y, m, q, s: m - y) / size,
        "coverage": over_windows(lambda y, m, q, s: q[0] <= y <= q[2]),
    }


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_scores_match_plain_loops_overall_by_step_and_by_series(seed, weighted):
    random = np.random.default_rng(seed)
    truth = np.where(random.random((5, 3, 4)) < 0.2, np.nan, random.integers(-2, 6, (5, 3, 4)))
    means, quantiles = random.normal(2, 1, truth.shape), np.sort(random.integers(-2, 6, (*truth.shape, 3))) * 1.0
    scale = random.uniform(0.5, 2, (5, 3))
    scale[0] = np.nan
    weight = random.lognormal(0, 1, (5, 3)) * np.array([1, 0, 1, 1, 1])[:, None] if weighted else None
    errors = Errors(truth, means, quantiles, THREE, scale, weight=weight)
    expected = slow_scores(truth, means, quantiles, scale, weight)
    assert errors.overall() == pytest.approx(expected | {"series_left_out": 1 + weighted})
    step = slow_scores(truth[:, :, 2:3], means[:, :, 2:3], quantiles[:, :, 2:3], scale, weight)
    assert {name: values[2] for name, values in errors.by_step().items()} == pytest.approx(step)
    series = slow_scores(truth[3:4], means[3:4], quantiles[3:4], scale[3:4])
    assert {name: values[3] for name, values in errors.by_series().items()} == pytest.approx(series)
    for metric in ("sql", "wql", "mase", "mae", "rmse", "smape", "mape", "wape"):
        assert np.nanmean(errors.losses(metric)) == pytest.approx(expected[metric])


def test_the_scale_follows_time_across_gaps_and_is_absent_for_flat_series():
    target = [[1, 2, 4, np.nan, 10, 9], [3] * 6, [np.nan] * 5 + [1]]
    np.testing.assert_array_equal(scales(panel_of(target), 2), [4.5, np.nan, np.nan])


def test_without_a_median_the_outer_levels_give_one():
    scores = score_window(
        np.array([[7.0]]), np.array([[5.0]]), np.array([[[0.0, 10.0]]]), (0.025, 0.975), np.ones(1)
    ).overall()
    assert (scores["mae"], scores["coverage"]) == pytest.approx((2, 1))


def test_a_normal_distribution_is_interpolated_exactly():
    quantiles, wanted = 10 + 2 * normal_scores(LEVELS), (0.001, 0.025, 0.5, 0.77)
    np.testing.assert_allclose(interpolate(quantiles, LEVELS, wanted), 10 + 2 * normal_scores(wanted))
    assert expectation(quantiles) == pytest.approx(10)
