"""The Forecasts pages, which the plugin mounts in Airflow's API server."""
