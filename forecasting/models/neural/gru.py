"""The recurrent network with GRU cells."""

from functools import partial

from torch import nn

from forecasting.models.neural import recurrent

fit = partial(recurrent.fit, nn.GRU)
predict = partial(recurrent.predict, nn.GRU)
