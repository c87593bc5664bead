"""What the files in dags/ share. Airflow imports this on every parse, so steps are imported inside tasks."""
