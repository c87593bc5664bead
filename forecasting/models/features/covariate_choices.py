"""All that a model decides about its covariates before it learns."""

from forecasting.models.contract import Problem
from forecasting.models.features.covariate_search import with_lags_and_selection
from forecasting.models.features.encoding import Encoding
from forecasting.models.features.regression_choice import choose_regression
from forecasting.models.parameters import WindowParameters
from forecasting.panel.panel import Panel


def choose_encoding(panel: Panel, problem: Problem, parameters: WindowParameters) -> Encoding:
    """The covariates' scaling, their lags, and the form of each series' regression on them."""
    encoding = with_lags_and_selection(Encoding.learn(panel, parameters), panel, problem)
    return encoding.model_copy(update={"regression": choose_regression(encoding, panel, problem)})
