"""A pretrained Chronos model, zero-shot. Chronos-2 also reads the covariates."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from chronos import BaseChronosPipeline, Chronos2Pipeline, ChronosBoltPipeline
from transformers.utils.logging import disable_progress_bar

from forecasting.errors import Unavailable, UsageError
from forecasting.models.contract import LEVELS, Problem, State
from forecasting.models.device import batch_size
from forecasting.models.levels import interpolate
from forecasting.models.parameters import ChronosParameters
from forecasting.panel.panel import Panel


@lru_cache(maxsize=1)
def _pretrained(model: str, device: str) -> Any:
    disable_progress_bar()
    try:
        pretrained = BaseChronosPipeline.from_pretrained(model, device_map=device, use_safetensors=True)
    except OSError as error:
        raise Unavailable(
            f"Cannot load the Chronos model '{model}'. Check the name and the network, or give a folder as 'model'."
        ) from error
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
    """Only the precision is settled, so that a model made in float32 on CUDA keeps to it on a CPU."""
    return {"bfloat16": np.array([parameters.bfloat16 and _has_bfloat16(device)])}


def predict(state: State, panel: Panel, problem: Problem, parameters: ChronosParameters, device: str) -> np.ndarray:
    pretrained = _pretrained(parameters.model, device)
    context = parameters.context or int(np.clip(3 * max((problem.season, *problem.long_seasons)), 512, 1100))
    target = panel.target[:, -context:].astype(np.float32)
    # Chronos-2 attends across its batch, so memory grows with the square of this.
    size = min(64, batch_size(32 * (target.shape[1] + problem.reach), device))
    if isinstance(pretrained, Chronos2Pipeline):
        with torch.autocast("cpu", torch.bfloat16, enabled=bool(state["bfloat16"][0]) and _has_bfloat16(device)):
            parts = pretrained.predict(_with_covariates(panel, target), problem.reach, batch_size=size)
    else:
        parts = [pretrained.predict(batch, problem.reach) for batch in torch.from_numpy(target).split(size)]
    quantiles = torch.cat(parts).mT.double().sort().values.cpu().numpy()
    return interpolate(quantiles, [round(level, 4) for level in pretrained.quantiles], LEVELS)
