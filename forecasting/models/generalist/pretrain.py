"""Makes the generalist's weights from generated series: `python -m forecasting.models.generalist.pretrain FILE`."""

import argparse
import logging
import random
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, parameters_to_vector

from forecasting.models.generalist.generated import SeriesGenerator
from forecasting.models.generalist.mixer import Mixer, relative_loss
from forecasting.models.generalist.window_views import View, view_examples

log = logging.getLogger(__name__)


class Kind(NamedTuple):
    """A frequency of data, with a usual length of history and the longest usual horizon."""

    seasons: tuple[float, ...]
    length: int
    horizon: int


_KINDS = (
    Kind((), 48, 10),
    Kind((), 160, 24),
    Kind((4,), 48, 12),
    Kind((4,), 128, 12),
    Kind((12,), 64, 18),
    Kind((12,), 128, 24),
    Kind((12,), 256, 24),
    Kind((12,), 640, 24),
    Kind((52.18,), 192, 26),
    Kind((52.18,), 320, 52),
    Kind((52.18,), 1024, 26),
    Kind((7,), 192, 42),
    Kind((24, 168), 1536, 168),
    Kind((7, 365.25), 3072, 90),
)
"""Each pool of windows holds all of these, and one of the next."""
_RARER_KINDS = (
    Kind((5, 260.9), 2048, 60),
    Kind((24,), 384, 48),
    Kind((48, 336), 2048, 96),
    Kind((96,), 1024, 192),
    Kind((288, 2016), 4096, 576),
    Kind((), 640, 200),
)
_WINDOWS_PER_KIND, _PERIODS_PER_WINDOW, _STEPS = 2048, 16, 4
_BATCH, _PASSES = 1024, 2
_POOLS, _LEARNING_RATE, _WEIGHT_DECAY = 140, 0.004, 0.02
_WARM_UP_UPDATES = 40


def _examples(kind: Kind) -> tuple[View, Tensor]:
    """Windows of new series, and their truths in the view's unit."""
    count = _WINDOWS_PER_KIND
    series = max(count * _PERIODS_PER_WINDOW // max(kind.length, 128), 32)
    values = SeriesGenerator(series, kind.length, kind.seasons).observed()
    rows, origins = torch.randint(series, (count,)), torch.randint(3, kind.length - 2, (count,))
    steps = (torch.rand(count, _STEPS) ** 1.7 * kind.horizon).long()
    return view_examples(values, rows, origins, steps, tuple(round(season) for season in kind.seasons))


def _pool() -> tuple[View, Tensor]:
    views, truths = zip(*map(_examples, (*_KINDS, random.choice(_RARER_KINDS))), strict=True)
    return View(*map(torch.cat, zip(*views, strict=True))), torch.cat(truths)


def pretrain(pools: int) -> Tensor:
    """The weights, as one vector. Muon trains the inner matrices, in far fewer updates than AdamW would need."""
    random.seed(0)
    torch.manual_seed(0)
    network = Mixer(_examples(_KINDS[0])[0])
    inner = [weight for weight in network.parameters() if weight.dim() == 2 and weight is not network.head.weight]
    others = [weight for weight in network.parameters() if all(weight is not matrix for matrix in inner)]
    optimisers = (
        torch.optim.Muon(inner, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
    )
    updates = 0
    for done in range(pools):
        view, truth = _pool()
        batches = torch.cat([torch.randperm(len(truth)) for _ in range(_PASSES)]).split(_BATCH)[:-1]
        for positions in batches:
            batch, updates = view.take(positions), updates + 1
            with torch.autocast("cpu", torch.bfloat16):
                outputs = network.outputs(batch)
            loss = relative_loss(network.quantiles(batch, outputs.float()), truth[positions])
            network.zero_grad()
            loss.backward()
            clip_grad_norm_(network.parameters(), 1, error_if_nonfinite=True)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(updates / _WARM_UP_UPDATES, 1 - done / pools)
                optimiser.step()
        log.info("Pool %d of %d", done + 1, pools)
    return parameters_to_vector(network.parameters()).detach()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--pools", type=int, default=_POOLS)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO)
    save_file({"weights": pretrain(options.pools).half()}, options.file)
