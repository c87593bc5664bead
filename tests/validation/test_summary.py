import numpy as np
import pytest

from forecasting.validation.summary import ENOUGH, find_jumps


def beyond(values, earlier):
    """The slow, obvious version."""
    return max(min(values) - max(earlier), 0) + min(max(values) - min(earlier), 0)


@pytest.mark.parametrize("seed", range(5))
def test_jumps_agree_with_a_loop(seed):
    random = np.random.default_rng(seed)
    sizes = random.normal(size=(6, 40)) + random.choice([-9, 0, 9], (6, 1)) * (np.arange(40) > 25)
    sizes[random.random(sizes.shape) < 0.3] = np.nan
    jumps = find_jumps(sizes)
    for (series, period), size in np.ndenumerate(sizes):
        earlier, later = ([x for x in part if not np.isnan(x)] for part in np.split(sizes[series], [period]))
        expected = (0, 0)
        if len(earlier) >= ENOUGH and not np.isnan(size):
            expected = (beyond([size], earlier), beyond(later, earlier))
        assert (jumps.step[series, period], jumps.lasting[series, period]) == pytest.approx(expected)


def test_a_series_that_crosses_zero_can_rise_but_not_fall():
    sizes = np.array([[0.0] * 10 + [-5, 5]] * 2)
    assert find_jumps(sizes, np.array([True, False])).step[:, -2:].tolist() == [[-5, 5], [0, 5]]
