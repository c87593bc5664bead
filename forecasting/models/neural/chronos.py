"""A pretrained Chronos model, zero-shot. Chronos-2 also reads the covariates, and the other series of a group."""

import json
from collections import defaultdict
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
from forecasting.models.levels import interpolate
from forecasting.models.neural.chronos_budget import GROUP_TOKENS, choose_budget, least_context, row_tokens
from forecasting.models.neural.chronos_inputs import GroupInput, group_input
from forecasting.models.parameters import ChronosParameters
from forecasting.models.series_groups import groups_state, rows_by_group
from forecasting.panel.panel import Panel

_LARGEST_BATCH = 64
"""In rows, unless one group has more. Chronos-2 attends across its batch, so memory grows with the square of this."""
_GPU_BATCH_TOKENS = 8 * GROUP_TOKENS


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


def _has_bfloat16(device: str) -> bool:
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def fit(panel: Panel, problem: Problem, parameters: ChronosParameters, device: str, start: State | None) -> State:
    """Nothing is learned. What it reads is settled, with the revision and the precision that were backtested."""
    budget = choose_budget(panel, problem, parameters.context, parameters.cross_learning)
    state = {
        "bfloat16": np.array([parameters.bfloat16 and _has_bfloat16(device)]),
        "context": np.array([budget.context]),
        "covariates": pack(json.dumps(budget.covariates).encode()),
    }
    if len(budget.groups) < panel.series:
        state |= groups_state(panel, budget.groups)
    if revision := (start and _revision(start)) or _newest_revision(parameters.model):
        state["revision"] = pack(revision.encode())
    return state


def _unscaled_input(series: Panel, context: int) -> GroupInput:
    """One series as models of release 0.1.0 read it: its numbers as they are, and every covariate."""
    first = max(0, series.length - context)
    future, past = ([part[name][0, first:] for name in sorted(part)] for part in (series.future, series.past))
    return GroupInput(series.target[:, first:].astype(np.float32), future, past, np.zeros((1, 1)), np.ones((1, 1)))


def _inputs(
    state: State, panel: Panel, groups: list[np.ndarray], problem: Problem, parameters: ChronosParameters
) -> list[GroupInput]:
    if "context" not in state:
        return [_unscaled_input(panel.select(rows), parameters.context or least_context(problem)) for rows in groups]
    context, covariates = int(state["context"][0]), json.loads(state["covariates"].tobytes())
    return [group_input(panel.select(rows), context, covariates) for rows in groups]


def _run(pretrained: Any, inputs: list[GroupInput], reach: int, device: str) -> list[torch.Tensor]:
    """For inputs of one shape, the quantiles of each: (series, the model's levels, reach)."""
    tokens = GROUP_TOKENS if device == "cpu" else _GPU_BATCH_TOKENS
    rows = max(1, min(_LARGEST_BATCH, tokens // int(row_tokens(inputs[0].target.shape[1], reach))))
    if isinstance(pretrained, Chronos2Pipeline):
        return list(pretrained.predict([each.for_chronos_2() for each in inputs], reach, batch_size=rows))
    targets = torch.from_numpy(np.concatenate([each.target for each in inputs]))
    quantiles = torch.cat([pretrained.predict(batch, reach) for batch in targets.split(rows)])
    return list(quantiles.split(len(inputs[0].target)))


def predict(state: State, panel: Panel, problem: Problem, parameters: ChronosParameters, device: str) -> np.ndarray:
    pretrained = _pretrained(parameters.model, _revision(state), device)
    groups = rows_by_group(state, panel)
    inputs = _inputs(state, panel, groups, problem, parameters)
    by_shape = defaultdict(list)
    for position, each in enumerate(inputs):
        by_shape[each.shape].append(position)

    levels = [round(level, 4) for level in pretrained.quantiles]
    quantiles = np.empty((panel.series, problem.reach, len(LEVELS)))
    in_bfloat16 = isinstance(pretrained, Chronos2Pipeline) and bool(state["bfloat16"][0]) and _has_bfloat16(device)
    with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
        for positions in by_shape.values():
            results = _run(pretrained, [inputs[position] for position in positions], problem.reach, device)
            for position, result in zip(positions, results, strict=True):
                ordered = result.mT.double().sort().values.cpu().numpy()
                quantiles[groups[position]] = inputs[position].restored(interpolate(ordered, levels, LEVELS))
    return quantiles
