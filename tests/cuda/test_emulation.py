"""The emulated device fails where a real one does. With a GPU, the tests that take `cuda` hold it to that."""

import numpy as np
import pytest
import torch

from forecasting.models.family_checks import fit_example
from forecasting.models.features import fading_means
from forecasting.models.tabular import trees
from tests.cuda.emulation import DeviceFault, emulated_cuda

FAULTS = {
    "mixed devices": lambda values: values + torch.ones(3),
    "mixed devices in a list": lambda values: torch.cat([values[1:].exp(), torch.ones(3)]),
    "an index on the device": lambda values: torch.ones(3)[values.long()],
    "numpy": lambda values: values.numpy(),
    "an array as an operand": lambda values: values * np.ones(3),
    "a generator on the host": lambda values: torch.rand(3, generator=torch.Generator(), device="cuda"),
    "a network on the host": lambda values: torch.nn.Linear(3, 1)(values),
    "a product of integers": lambda values: values.long()[None] @ values.long()[:, None],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_cuda_refuses_fails(cuda, fault):
    with pytest.raises((DeviceFault, RuntimeError, TypeError)):
        FAULTS[fault](torch.ones(3, device="cuda"))


def test_what_cuda_allows_works_and_stays_on_the_device(cuda):
    values, network = torch.ones(3, device="cuda"), torch.nn.Linear(3, 1).to("cuda")
    (gradient,) = torch.autograd.grad(network(values), network.weight)
    results = [values * torch.tensor(2.0), values[torch.tensor([0])], values.new_tensor([1]), values[None].T, gradient]
    assert all(result.is_cuda and not result.cpu().is_cuda for result in results)


@pytest.mark.parametrize(
    "operation", [lambda x: x.nanmean(1), lambda x: x.cumsum(1), lambda x: x @ x.T, lambda x: x / 7]
)
def test_the_emulation_differs_from_the_cpu_by_rounding_alone(operation):
    values = torch.rand(20, 100, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    with emulated_cuda():
        difference = (operation(values.cuda()).cpu() - operation(values)).abs().max()
    assert 0 < difference < 1e-12


def test_a_family_that_leaves_a_tensor_on_the_host_is_found(monkeypatch):
    weights = fading_means._weights
    monkeypatch.setattr(fading_means, "_weights", lambda span, device: weights(span, "cpu"))
    with emulated_cuda(), pytest.raises(DeviceFault, match="both the device and the host"):
        fit_example("linear", device="cuda")


def test_rows_that_reach_xgboost_through_the_host_are_found(monkeypatch):
    monkeypatch.setattr(trees, "as_array", lambda values: values.cpu().numpy())
    with emulated_cuda(), pytest.raises(DeviceFault, match="XGBoost"):
        fit_example("random_forest", device="cuda")
