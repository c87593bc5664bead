"""Each family on the CPU and on CUDA, on generated series: time, error, GPU memory, and how far the devices agree.

Both devices get the same training budgets. A first, small fit on each is not timed, since it loads the libraries.
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch

from benchmarks.markdown import table
from forecasting.errors import ForecastingError
from forecasting.models.candidates import missing_extra
from forecasting.models.contract import MEDIAN, Candidate, Problem
from forecasting.models.device import resolve_device
from forecasting.models.family_checks import contract_panel, fit_example
from forecasting.models.member import CUDA_EFFORT, Member
from forecasting.panel.panel import Panel

_FAMILIES = ("theta", "ets", "arima", "linear", "generalist", "random_forest", "xgboost", "lstm", "gru", "chronos")
_LENGTH, _HORIZON, _SEASON = 365, 28, 7
_MOST_CHRONOS_SERIES = 200
"""It takes minutes for more on a CPU."""
_HEADER = [
    "Family",
    "Series",
    "CPU fit, s",
    "CPU predict, s",
    "CPU MAE",
    "CUDA fit, s",
    "CUDA predict, s",
    "CUDA MAE",
    "Torch's GPU memory, MiB",
    "Largest disagreement",
]


def generated_panel(series: int) -> Panel:
    """Daily series with a weekly wave, a wandering level and noise, through the horizon."""
    random, shape = np.random.default_rng(0), (series, _LENGTH + _HORIZON)
    wave = np.sin(2 * np.pi * (np.arange(shape[1]) / _SEASON + random.random((series, 1))))
    level = random.uniform(50, 150, (series, 1)) + random.normal(0, 0.5, shape).cumsum(axis=1)
    return Panel(
        ids=pd.DataFrame({"id": [f"{row:08}" for row in range(series)]}),
        times=pd.date_range("2020-01-01", periods=shape[1] + _HORIZON),
        frequency="D",
        target=level + 10 * wave + random.normal(0, 2, shape),
        static=pd.DataFrame(index=range(series)),
    )


def _measure(family: str, panel: Panel, effort: float, device: str) -> tuple[Member, np.ndarray, list[str]]:
    """The model, its quantiles, and the cells of its times and its error."""
    known, effort = panel.known_at(_LENGTH), effort / CUDA_EFFORT if device == "cuda" else effort
    problem = Problem(reach=_HORIZON, season=_SEASON, calendar=("week",), context=8 * _SEASON, effort=effort)
    fit_example(family, device=device).predict(contract_panel(), device)
    began = time.perf_counter()
    member = Member.fit(Candidate(name=family, family=family), known, problem, device)
    fitted = time.perf_counter()
    quantiles, _ = member.predict(known, device)  # Both steps end in host memory, and so wait for the GPU.
    predicted = time.perf_counter()
    error = np.abs(quantiles[..., MEDIAN] - panel.target[:, _LENGTH:]).mean()
    return member, quantiles, [f"{fitted - began:.2f}", f"{predicted - fitted:.2f}", f"{error:.3f}"]


def compare_devices(family: str, series: int, effort: float) -> list[str]:
    """A row of the table. The disagreement is that of one model on both devices, in standard deviations of a series."""
    panel = generated_panel(min(series, _MOST_CHRONOS_SERIES) if family == "chronos" else series)
    *_, cpu_cells = _measure(family, panel, effort, "cpu")
    torch.cuda.reset_peak_memory_stats()
    member, on_cuda, cuda_cells = _measure(family, panel, effort, "cuda")
    on_cpu, _ = member.predict(panel.known_at(_LENGTH), "cpu")
    disagreement = (np.abs(on_cuda - on_cpu).mean(axis=(1, 2)) / panel.target.std(axis=1)).max()
    memory = torch.cuda.max_memory_allocated() / 2**20
    return [family, f"{panel.series:,}", *cpu_cells, *cuda_cells, f"{memory:,.0f}", f"{disagreement:.0e}"]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.devices", description=__doc__)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--effort", type=float, default=CUDA_EFFORT, help="1 is `balanced` on a CPU")
    parser.add_argument("--families", nargs="+", choices=_FAMILIES, default=_FAMILIES)
    options = parser.parse_args(arguments)
    try:
        resolve_device("cuda")
    except ForecastingError as error:
        raise SystemExit(str(error)) from None
    families = [family for family in options.families if not missing_extra(family)]
    print(f"{torch.cuda.get_device_properties('cuda').name}, beside {torch.get_num_threads()} CPU threads\n")
    print(table(_HEADER, [compare_devices(family, options.series, options.effort) for family in families]))


if __name__ == "__main__":
    main()
