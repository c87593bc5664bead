"""How series repeat themselves around their trend."""

import numpy as np

from forecasting.panel.missing import mean_of


def detrend(values: np.ndarray) -> np.ndarray:
    """The rows that vary, less their straight line. What is missing becomes 0."""
    periods = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    periods, values = (np.nan_to_num(part - mean_of(part, 1)[:, None]) for part in (periods, values))
    slopes = (periods * values).sum(1, keepdims=True) / ((periods**2).sum(1, keepdims=True) + 1e-9)
    detrended = values - slopes * periods
    return detrended[(detrended**2).sum(1) > 1e-12 * (values**2).sum(1)]


def autocorrelation(detrended: np.ndarray) -> np.ndarray:
    """The mean over the rows, from lag 0."""
    length = detrended.shape[1]
    covariances = np.fft.irfft(np.abs(np.fft.rfft(detrended, 2 * length)) ** 2)[:, :length]
    return (covariances / covariances[:, :1]).mean(0)
