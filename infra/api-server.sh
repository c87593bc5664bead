#!/bin/sh
# Airflow's API server, with the login from the environment. Airflow itself would generate one and log it.
set -eu
mkdir -p "$AIRFLOW_HOME"
export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE="$AIRFLOW_HOME/passwords.json"
(
    umask 077
    python -c 'import json, os; print(json.dumps({"admin": os.environ["AIRFLOW_PASSWORD"]}))' \
        >"$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
)
exec airflow api-server "$@"
