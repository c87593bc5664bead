"""A static column of true and false names the same series, whichever tool wrote it."""

import pandas as pd
import pytest

from forecasting.config.what_if import Scenario
from forecasting.panel.series_choice import chosen_series
from tests.ingest.reading import days, read, shops

SPELLINGS = [("true", "false"), ("True", "False"), ("TRUE", "FALSE")]


@pytest.mark.parametrize(("yes", "no"), SPELLINGS)
def test_flags_become_the_same_labels_and_every_spelling_chooses_them(yes, no):
    rows = shops("ab", days(4)).assign(outlet=[no] * 4 + [yes] * 4, price=1.0)
    rows["y"] = rows["y"].mask(rows["date"] > days(2)[-1])
    scenarios = {"cut": {"price": {"factor": 0.9}, "where": {"outlet": True}}}
    found = read(rows, id="shop", static="outlet", future="price", scenarios=scenarios)
    assert found.panel.labels["outlet"].tolist() == ["false", "true"]

    for labels in (found.panel.labels, pd.DataFrame({"outlet": [no, yes]})):
        for asked, _ in SPELLINGS:
            assert chosen_series(pd.DataFrame({"outlet": [asked]}), labels).tolist() == [[0], [1]]
            scenario = Scenario.model_validate({"price": {"factor": 0.9}, "where": {"outlet": asked}})
            assert scenario.chooses(labels).tolist() == [False, True]
