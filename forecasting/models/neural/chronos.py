"""A pretrained Chronos model, zero-shot. Chronos-2 also reads the covariates."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from chronos import BaseChronosPipeline, Chronos2Pipeline, ChronosBoltPipeline
from huggingface_hub import hf_hub_download
from transformers.utils.logging import disable_progress_bar

from forecasting.errors import Unavailable, UsageError
from forecasting.models.contract import LEVELS, Problem, State, pack
from forecasting.models.device import batch_size
from forecasting.models.levels import interpolate
from forecasting.models.parameters import ChronosParameters
from forecasting.panel.panel import Panel

_CYCLES, _CONTEXT_RANGE = 3, (512, 1100)
"""By default it reads three cycles of the longest season, within this range of periods."""
_LARGEST_BATCH = 64
"""Chronos-2 attends across its batch, so memory grows with the square of this."""
_CELLS_PER_PERIOD = 32


def _unavailable(model: str, revision: str | None = None) -> Unavailable:
    which = f"'{model}' at revision {revision}" if revision else f"'{model}'"
    return Unavailable(
        f"Cannot load the Chronos model {which}. Check the name and the network, or give a folder as 'model'."
    )


def _newest_revision(model: str) -> str | None:
    """The commit that the hub's main branch points to, or offline that of the cache. A folder has none."""
    if Path(model).is_dir() or "://" in model:
        return None
    try:
        # The cache keeps each file in a folder that is named after its commit.
        return Path(hf_hub_download(model, "config.json")).parent.name
    except (OSError, ValueError) as error:
        raise _unavailable(model) from error


def _revision(state: State) -> str | None:
    """None for a folder, and in format 1."""
    return state["revision"].tobytes().decode() if "revision" in state else None


@lru_cache(maxsize=1)
def _pretrained(model: str, revision: str | None, device: str) -> Any:
    disable_progress_bar()
    pinned = {"revision": revision} if revision else {}
    try:
        pretrained = BaseChronosPipeline.from_pretrained(model, device_map=device, use_safetensors=True, **pinned)
    except OSError as error:
        raise _unavailable(model, revision) from error
    if not isinstance(pretrained, Chronos2Pipeline | ChronosBoltPipeline):
        raise UsageError(f"'{model}' draws samples, which is not supported. Use Chronos-2 or Chronos-Bolt.")
    return pretrained


def _with_covariates(panel: Panel, target: np.ndarray) -> list[dict[str, Any]]:
    seen = slice(panel.length - target.shape[1], panel.length)
    future = {f"future {name}": values for name, values in panel.future.items()}
    columns = future | {f"past {name}": values for name, values in panel.past.items()}
    return [
        {
            "target": target[row],
            "past_covariates": {name: values[row, seen] for name, values in columns.items()},
            "future_covariates": {name: values[row, panel.length :] for name, values in future.items()},
        }
        for row in range(panel.series)
    ]


def _has_bfloat16(device: str) -> bool:
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def fit(panel: Panel, problem: Problem, parameters: ChronosParameters, device: str, start: State | None) -> State:
    """Nothing is learned. The revision and the precision are settled, so that the model stays the one backtested."""
    state = {"bfloat16": np.array([parameters.bfloat16 and _has_bfloat16(device)])}
    if revision := (start and _revision(start)) or _newest_revision(parameters.model):
        state["revision"] = pack(revision.encode())
    return state


def predict(state: State, panel: Panel, problem: Problem, parameters: ChronosParameters, device: str) -> np.ndarray:
    pretrained = _pretrained(parameters.model, _revision(state), device)
    longest_season = max((problem.season, *problem.long_seasons))
    context = parameters.context or int(np.clip(_CYCLES * longest_season, *_CONTEXT_RANGE))
    target = panel.target[:, -context:].astype(np.float32)
    size = min(_LARGEST_BATCH, batch_size(_CELLS_PER_PERIOD * (target.shape[1] + problem.reach), device))
    if isinstance(pretrained, Chronos2Pipeline):
        with torch.autocast("cpu", torch.bfloat16, enabled=bool(state["bfloat16"][0]) and _has_bfloat16(device)):
            parts = pretrained.predict(_with_covariates(panel, target), problem.reach, batch_size=size)
    else:
        parts = [pretrained.predict(batch, problem.reach) for batch in torch.from_numpy(target).split(size)]
    quantiles = torch.cat(parts).mT.double().sort().values.cpu().numpy()
    return interpolate(quantiles, [round(level, 4) for level in pretrained.quantiles], LEVELS)
