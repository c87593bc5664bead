"""The recurrent network: it reads the context in patches, and emits every step's quantiles at once."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu, softplus

from forecasting.models.contract import LEVELS, MEDIAN, Problem
from forecasting.models.features.encoding import Encoding
from forecasting.models.features.features import Windows
from forecasting.models.parameters import RecurrentParameters

_TOKENS = 4
_EMBEDDING = 4
_WIDTH = 64


def _squash(values: Tensor) -> Tensor:
    return values * (1 + values.square() / 9).rsqrt()


class Network(nn.Module):
    """The head weighs the windows' guesses, so a seasonal or linear pattern is copied, not relearned."""

    distances: Tensor

    def __init__(
        self,
        cell: type[nn.LSTM | nn.GRU],
        like: Windows,
        problem: Problem,
        encoding: Encoding,
        parameters: RecurrentParameters,
    ) -> None:
        super().__init__()
        span, hidden = like.context.shape[1], parameters.hidden
        self.patch = problem.season * -(-span // (_TOKENS * problem.season))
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
        # The fewer the labels, the more windows speak for each, and the faster it may be learned.
        labels = [
            dropped(table(codes), 0.3) * max(1, 8 / cast(nn.Embedding, table).num_embeddings ** 0.5)
            for table, codes in zip(self.labels, windows.categories.T, strict=True)
        ]
        summary = self.summary(torch.cat([_squash(recent), windows.traits.to(dtype), *labels], 1))

        context = pad(windows.context, (-windows.context.shape[1] % self.patch, 0), value=torch.nan)
        patches = context.to(dtype).unflatten(1, (-1, self.patch)).transpose(0, 1)
        tokens = self.read(torch.cat([_squash(patches.nan_to_num()), patches.isnan().to(dtype)], 2))
        initial = summary.tanh().expand(self.recurrent.num_layers, -1, -1).contiguous()
        outputs, _ = self.recurrent(tokens, (initial, initial) if isinstance(self.recurrent, nn.LSTM) else initial)

        # The raw context tells a window's date, and so lets the network learn shared shocks by heart: hold it back.
        shared = self.shared(torch.cat([0.3 * dropped(outputs[-1], 0.5), relu(summary)], 1))
        hidden = relu(self.step(_squash(torch.cat([guides, windows.known.to(dtype)], 2))) + shared[:, None])
        on_guides, on_recent, shift, gaps = self.head(relu(self.mix(hidden)) + hidden).split(self.sizes, 2)
        guess = (on_guides * guides).sum(2, keepdim=True) + (on_recent * recent[:, None]).sum(2, keepdim=True)
        size = (windows.noise.log()[:, None, None] + gaps.mean(2, keepdim=True)).clamp(max=3).exp()
        return guides[..., :1] + 0.25 * guess + size * (0.25 * shift + softplus(gaps + 0.5) @ self.distances)
