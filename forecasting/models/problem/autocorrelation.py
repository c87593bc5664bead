"""How series repeat themselves around their trend."""

import numpy as np

from forecasting.panel.missing import mean_of


def less_line(values: np.ndarray) -> np.ndarray:
    """Each row less its straight line. What is missing stays so."""
    periods = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    periods, values = (part - mean_of(part, 1)[:, None] for part in (periods, values))
    slopes = np.nansum(periods * values, 1, keepdims=True) / (np.nansum(periods**2, 1, keepdims=True) + 1e-9)
    return values - slopes * periods


def detrend(values: np.ndarray) -> np.ndarray:
    """The rows that vary, less their straight line. What is missing becomes 0."""
    detrended = np.nan_to_num(less_line(values))
    return detrended[(detrended**2).sum(1) > 1e-12 * np.nansum((values - mean_of(values, 1)[:, None]) ** 2, 1)]


def autocorrelation(detrended: np.ndarray) -> np.ndarray:
    """The mean over the rows, from lag 0."""
    length = detrended.shape[1]
    covariances = np.fft.irfft(np.abs(np.fft.rfft(detrended, 2 * length)) ** 2)[:, :length]
    return (covariances / covariances[:, :1]).mean(0)
