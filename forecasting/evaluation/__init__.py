"""Metrics, backtests, the ensemble, calibration, the promotion decision and live accuracy."""
