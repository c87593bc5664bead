"""The recurrent network: it reads the context in patches, and emits every step's quantiles at once."""

from math import ceil
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu, softplus

from forecasting.models.contract import LEVELS, MEDIAN, Problem
from forecasting.models.features.encoding import Encoding
from forecasting.models.features.windows import Windows
from forecasting.models.parameters import RecurrentParameters

RIDGE = "ridge"
"""The name of the guide that holds the ridge's forecast. Where it is given, the network corrects that."""

_TOKENS = 4
"""The context is read in at most this many patches of whole seasons."""
_EMBEDDING = 4
"""The numbers learned for each static label."""
_WIDTH = 64
"""Of the layers that each step passes through."""
_LABEL_DROPOUT = 0.3
_LABEL_GAIN = 8
"""Embeddings are multiplied by this over the root of their count: few labels have many windows each to learn from."""
_CONTEXT_DROPOUT, _CONTEXT_GAIN = 0.5, 0.3
"""The raw context betrays a window's date, and so lets the network memorise shocks that series share. These mute it."""
_CORRECTION_GAIN = 0.25
"""Slows the learning of the median against that of the spread."""
_LARGEST_LOG_SPREAD = 3
_GAP_OFFSET = 0.5
"""Its softplus is about 1, so that an untrained network gives the quantiles of a normal distribution."""


def _squash(values: Tensor) -> Tensor:
    """Leaves small values as they are, and bends large ones toward ±3."""
    return values * (1 + values.square() / 9).rsqrt()


class Network(nn.Module):
    """The head gives weights to the guides and recent levels, so a season or a trend is copied and not relearned."""

    distances: Tensor

    def __init__(
        self,
        cell: type[nn.LSTM | nn.GRU],
        like: Windows,
        problem: Problem,
        encoding: Encoding,
        parameters: RecurrentParameters,
    ) -> None:
        """`like` gives the number of features in each group."""
        super().__init__()
        span, hidden = like.context.shape[1], parameters.hidden
        self.patch = problem.season * ceil(span / (_TOKENS * problem.season))
        self.labels = nn.ModuleList(nn.Embedding(len(known) + 1, _EMBEDDING) for known in encoding.categories.values())
        for weights in self.labels.parameters():
            nn.init.zeros_(weights)
        recent, guides = like.recent.shape[1], like.guides.shape[2]
        self.summary = nn.Linear(recent + like.traits.shape[1] + _EMBEDDING * len(self.labels), hidden)
        self.read = nn.Linear(2 * self.patch, hidden)
        self.recurrent = cell(hidden, hidden, parameters.layers)
        self.shared = nn.Linear(2 * hidden, _WIDTH)
        self.step = nn.Linear(guides + like.known.shape[2], _WIDTH, bias=False)
        self.mix = nn.Linear(_WIDTH, _WIDTH)
        self.sizes = (guides, recent, 1, len(LEVELS) - 1)
        self.head = nn.Linear(_WIDTH, sum(self.sizes))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        # Turns the gaps between neighbouring quantiles into distances from the median.
        gap, level = torch.arange(len(LEVELS) - 1)[:, None], torch.arange(len(LEVELS))
        signs = ((gap >= MEDIAN) & (gap < level)).float() - ((gap < MEDIAN) & (gap >= level)).float()
        widths = torch.special.ndtri(torch.tensor(LEVELS)).diff()[:, None]
        self.register_buffer("distances", signs * widths, persistent=False)

    def forward(self, windows: Windows, random: torch.Generator | None = None) -> Tensor:
        """Scaled quantiles (windows, steps, LEVELS). With `random`, as in training, some inputs are dropped."""

        def dropped(values: Tensor, share: float) -> Tensor:
            if random is None:
                return values
            return values * ((torch.rand(values.shape, generator=random, device=values.device) > share) / (1 - share))

        dtype = self.head.weight.dtype
        recent, guides = windows.recent.to(dtype), windows.guides.to(dtype)
        labels = [
            dropped(table(codes), _LABEL_DROPOUT)
            * max(1, _LABEL_GAIN / cast(nn.Embedding, table).num_embeddings ** 0.5)
            for table, codes in zip(self.labels, windows.categories.T, strict=True)
        ]
        summary = self.summary(torch.cat([_squash(recent), windows.traits.to(dtype), *labels], 1))

        context = pad(windows.context, (-windows.context.shape[1] % self.patch, 0), value=torch.nan)
        patches = context.to(dtype).unflatten(1, (-1, self.patch)).transpose(0, 1)
        tokens = self.read(torch.cat([_squash(patches.nan_to_num()), patches.isnan().to(dtype)], 2))
        initial = summary.tanh().expand(self.recurrent.num_layers, -1, -1).contiguous()
        outputs, _ = self.recurrent(tokens, (initial, initial) if isinstance(self.recurrent, nn.LSTM) else initial)

        shared = self.shared(torch.cat([_CONTEXT_GAIN * dropped(outputs[-1], _CONTEXT_DROPOUT), relu(summary)], 1))
        hidden = relu(self.step(_squash(torch.cat([guides, windows.known.to(dtype)], 2))) + shared[:, None])
        on_guides, on_recent, shift, gaps = self.head(relu(self.mix(hidden)) + hidden).split(self.sizes, 2)
        correction = (on_guides * guides).sum(2, keepdim=True) + (on_recent * recent[:, None]).sum(2, keepdim=True)
        size = (windows.noise.log()[:, None, None] + gaps.mean(2, keepdim=True)).clamp(max=_LARGEST_LOG_SPREAD).exp()
        base = windows.feature("guides", RIDGE) if RIDGE in windows.names.guides else windows.first_guess()
        spread = _CORRECTION_GAIN * shift + softplus(gaps + _GAP_OFFSET) @ self.distances
        return base.to(dtype)[..., None] + _CORRECTION_GAIN * correction + size * spread
