"""Airflow and MLflow on this machine, as `forecasting up` runs them."""
