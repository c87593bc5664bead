# One image for Airflow's services, the workers and MLflow. PyTorch's wheel brings CUDA; the host gives the driver.
FROM python:3.11.13-slim-bookworm

ENV PATH=/opt/forecasting/.venv/bin:$PATH PYTHONUNBUFFERED=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /opt/forecasting

RUN pip install --no-cache-dir uv==0.14.0
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --all-extras --no-install-project

COPY README.md ./
COPY forecasting forecasting
COPY dags dags
COPY plugins plugins
COPY infra infra
# A new volume takes its owner from the folder on which it is mounted.
RUN uv sync --locked --no-dev --all-extras \
    && python -m compileall -q forecasting \
    && useradd --uid 10001 --create-home --home-dir /var/lib/forecasting forecasting \
    && install -d -o forecasting -g forecasting \
        /var/lib/forecasting/logs /var/lib/forecasting/mlflow /var/lib/forecasting/model-cache

USER 10001
WORKDIR /var/lib/forecasting
