"""The recurrent network with LSTM cells."""

from functools import partial

from torch import nn

from forecasting.models.neural import recurrent

fit = partial(recurrent.fit, nn.LSTM)
predict = partial(recurrent.predict, nn.LSTM)
