from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forecasting.evaluation import training_sample
from forecasting.evaluation.training_sample import draw_sample
from tests.panels import panel_of


@pytest.fixture(autouse=True)
def fifty_series(monkeypatch):
    monkeypatch.setattr(training_sample, "SAMPLE_CELLS", 1)


def meters(count, directions=("in", "out")):
    ids = pd.MultiIndex.from_product([[f"m{n:04}" for n in range(count)], directions], names=["meter", "direction"])
    return replace(panel_of(np.arange(len(ids))[:, None] + np.zeros(5)), ids=ids.to_frame(index=False))


@pytest.mark.parametrize(("count", "directions"), [(50, ("in", "out")), (500, ("in", "out")), (100, "abcd")])
def test_a_pattern_in_the_ids_does_not_leave_a_kind_of_series_out(count, directions):
    kinds = draw_sample([meters(count, list(directions))]).ids["direction"].value_counts()
    assert kinds.sum() == 50 and len(kinds) == len(directions) and kinds.min() >= 25 / len(directions)


@pytest.mark.parametrize("shards", [2, 7, 200])
def test_the_sample_does_not_depend_on_the_shards(shards):
    panel = meters(100)
    whole, cut = draw_sample([panel]), draw_sample(map(panel.select, np.array_split(np.arange(200), shards)))
    pd.testing.assert_frame_equal(cut.ids, whole.ids)
    pd.testing.assert_frame_equal(cut.ids, panel.select(cut.target[:, 0].astype(int)).ids)
    assert (np.diff(cut.target[:, 0]) > 0).all()


def test_a_few_new_series_leave_the_sample_nearly_as_it_was():
    before, after = (set(draw_sample([meters(count)]).target[:, 0]) for count in (500, 510))
    assert len(before & after) >= 45
