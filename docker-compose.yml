# The production stack. `python3 infra/configure.py` writes the secrets into .env; see docs/deployment.md.
name: forecasting

# Not AWS_*: sources go by those, and must get neither the store's server nor its keys.
x-store: &store
  FORECASTING_STORE_ENDPOINT_URL: &store-endpoint ${STORE_ENDPOINT_URL-http://seaweedfs:8333}
  FORECASTING_STORE_ACCESS_KEY_ID: &store-key ${STORE_ACCESS_KEY_ID-${SEAWEED_ACCESS_KEY}}
  FORECASTING_STORE_SECRET_ACCESS_KEY: &store-secret ${STORE_SECRET_ACCESS_KEY-${SEAWEED_SECRET_KEY}}
  FORECASTING_STORE_REGION: &store-region ${STORE_REGION:-us-east-1}
  FORECASTING_STORE_KMS_KEY: ${STORE_KMS_KEY:-}

x-mlflow-s3: &mlflow-s3
  AWS_ENDPOINT_URL: *store-endpoint
  AWS_ACCESS_KEY_ID: *store-key
  AWS_SECRET_ACCESS_KEY: *store-secret
  AWS_DEFAULT_REGION: *store-region
  AWS_CONFIG_FILE: ${STORE_ENDPOINT_URL:+/opt/forecasting/infra/other_s3.ini}
  AWS_RESPONSE_CHECKSUM_VALIDATION: when_required
  MLFLOW_S3_UPLOAD_EXTRA_ARGS: '${STORE_KMS_KEY:+{"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "${STORE_KMS_KEY}"}}'

x-mlflow-storage: &mlflow-storage
  MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://forecasting:${POSTGRES_PASSWORD}@postgres:5432/mlflow
  MLFLOW_ARTIFACTS_DESTINATION: ${STORE_ARTIFACTS:-s3://mlflow}

x-airflow-environment: &airflow-environment
  <<: *store
  FORECASTING_STORE: ${STORE:-s3://forecasting}
  FORECASTING_PIPELINES: /opt/pipelines
  FORECASTING_HOME: /var/lib/forecasting/home
  HF_HOME: /var/lib/forecasting/model-cache
  # The addresses for a browser: https:// and the proxy's domain, or without one the published port.
  AIRFLOW__API__BASE_URL: ${AIRFLOW_DOMAIN:+https://}${AIRFLOW_DOMAIN:-http://127.0.0.1:${AIRFLOW_PORT:-8080}}
  FORECASTING_MLFLOW_URL: &mlflow-url ${MLFLOW_DOMAIN:+https://}${MLFLOW_DOMAIN:-http://127.0.0.1:${MLFLOW_PORT:-5000}}
  MLFLOW_TRACKING_URI: http://mlflow:5000
  MLFLOW_TRACKING_USERNAME: admin
  MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD}
  # Models go through MLflow's server, whose S3 address its clients may be unable to reach.
  MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD: "false"
  MLFLOW_ENABLE_PROXY_MULTIPART_UPLOAD: "false"
  AIRFLOW_HOME: /var/lib/forecasting/airflow
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__FAB__CONFIG_FILE: /opt/forecasting/infra/webserver_config.py
  AIRFLOW__CORE__DAGS_FOLDER: /opt/forecasting/dags
  AIRFLOW__CORE__PLUGINS_FOLDER: /opt/forecasting/plugins
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACKS: "false"
  AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY: ${RETRY_SECONDS:-30}
  AIRFLOW__CORE__HOSTNAME_CALLABLE: socket.gethostname
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run python3 infra/configure.py}
  AIRFLOW__API__SECRET_KEY: ${SIGNING_KEY:?run python3 infra/configure.py}
  AIRFLOW__API__INSTANCE_NAME: Forecasting
  AIRFLOW__API__ENABLE_SWAGGER_UI: "false"
  AIRFLOW__API_AUTH__JWT_SECRET: ${SIGNING_KEY}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://forecasting:${POSTGRES_PASSWORD}@postgres:5432/airflow
  AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://forecasting:${POSTGRES_PASSWORD}@postgres:5432/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD}@redis:6379/0
  AIRFLOW__CELERY__EXTRA_CELERY_CONFIG: '{"task_routes": "forecasting.scheduling.priorities.route"}'
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: ${LOST_TASK_SECONDS:-120}
  # Tasks queue up behind a long training on the one GPU, and must not be given up for it.
  AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT: "21600"
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "30"
  # A worker often sees that a task has ended only at the next heartbeat, and takes no other until then. So it beats
  # every second, and not every 5. A task still outlasts 150 seconds without the API server.
  AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "1"
  AIRFLOW__WORKERS__MAX_FAILED_HEARTBEATS: "150"
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /var/lib/forecasting/logs

x-image: &image
  image: forecasting:0.2.0
  pull_policy: never
  init: true
  restart: unless-stopped

x-airflow: &airflow
  <<: *image
  environment: *airflow-environment
  env_file:
    - path: .env.pipelines  # The variables that pipeline files name.
      required: false
  volumes:
    - ${PIPELINES_FOLDER:?run python3 infra/configure.py}:/opt/pipelines:ro
    - logs:/var/lib/forecasting/logs
    - model-cache:/var/lib/forecasting/model-cache
  depends_on:
    initialize: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *airflow
  stop_grace_period: 5m
  depends_on:
    api-server: {condition: service_healthy}
    mlflow: {condition: service_healthy}

x-often: &often {interval: 10s, timeout: 10s, retries: 6, start_period: 2m}
x-seldom: &seldom {interval: 1m, timeout: 1m, retries: 3, start_period: 2m}

services:
  postgres:
    image: postgres:17.6-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: forecasting
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python3 infra/configure.py}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432"]

  redis:
    image: redis:8.2.2-bookworm
    restart: unless-stopped
    command: redis-server --bind 0.0.0.0 --port 6379 --dir /data --appendonly yes
      --requirepass ${REDIS_PASSWORD:?run python3 infra/configure.py}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: [redis:/data]
    healthcheck:
      <<: *often
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]

  # Of SeaweedFS's ports only S3's asks for a login, and it cannot be opened without a gRPC port that does not.
  # So the server has no network, and the next service passes one port on to its S3 socket.
  seaweedfs-server:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    network_mode: none
    command: server -s3 -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.port=8334 -s3.localSocket=/data/s3.sock
      -s3.port.iceberg=0 -master.telemetry=false -master.volumePreallocate=false -master.volumeSizeLimitMB=1024
      -volume.max=0 -volume.preStopSeconds=0
    environment:
      AWS_ACCESS_KEY_ID: ${SEAWEED_ACCESS_KEY:?run python3 infra/configure.py}
      AWS_SECRET_ACCESS_KEY: ${SEAWEED_SECRET_KEY:?run python3 infra/configure.py}
      WEED_MASTER_VOLUME_GROWTH_COPY_1: "1"
    volumes: [seaweedfs:/data]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8334/healthz"]

  seaweedfs:
    image: alpine/socat:1.8.1.3
    restart: unless-stopped
    command: -b 131072 TCP4-LISTEN:8333,bind=0.0.0.0,fork,reuseaddr,nodelay,backlog=256 UNIX-CONNECT:/data/s3.sock
    ports: ["127.0.0.1:${S3_PORT:-8333}:8333"]
    volumes: [seaweedfs:/data:ro]
    depends_on:
      seaweedfs-server: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  # The other services wait for this one, so it alone builds the image.
  initialize:
    <<: *image
    build:
      context: .
      dockerfile: infra/Dockerfile
    pull_policy: build
    restart: "no"
    command: python /opt/forecasting/infra/initialize.py
    environment:
      <<: [*airflow-environment, *mlflow-storage]
      SEAWEED_URL: http://seaweedfs:8333
      AIRFLOW_PASSWORD: ${AIRFLOW_PASSWORD:?run python3 infra/configure.py}
    volumes: [logs:/var/lib/forecasting/logs]
    depends_on:
      postgres: {condition: service_healthy}
      seaweedfs: {condition: service_healthy}

  mlflow:
    <<: *image
    working_dir: /var/lib/forecasting/mlflow
    command: mlflow server --host 0.0.0.0 --port 5000 --workers 1 --app-name basic-auth
      --uvicorn-opts "--lifespan off"
    environment:
      <<: [*mlflow-s3, *mlflow-storage]
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:*,localhost:*${MLFLOW_DOMAIN:+,${MLFLOW_DOMAIN}}
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: *mlflow-url
      MLFLOW_AUTH_CONFIG_PATH: /opt/forecasting/infra/mlflow_login.ini
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?run python3 infra/configure.py}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SIGNING_KEY:?run python3 infra/configure.py}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    volumes: [mlflow-users:/var/lib/forecasting/mlflow]
    depends_on:
      initialize: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/health')"]

  api-server:
    <<: *airflow
    command: airflow api-server --host 0.0.0.0 --port 8080 --proxy-headers
    environment:
      <<: *airflow-environment
      # Docker chooses the address from which a proxy on the host arrives. Without a proxy, none is believed.
      FORWARDED_ALLOW_IPS: ${AIRFLOW_DOMAIN:+*}
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    healthcheck:
      <<: *seldom
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    healthcheck:
      <<: *seldom
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  triggerer:
    <<: *airflow
    command: airflow triggerer --skip-serve-logs
    healthcheck:
      <<: *seldom
      test: [CMD, airflow, jobs, check, --job-type, TriggererJob, --local]

  cpu-worker:
    <<: *worker
    command: python -m forecasting.scheduling.preloaded celery worker --skip-serve-logs --celery-hostname cpu@%h
      --queues ${CPU_WORKER_QUEUES:-default,gpu} --concurrency ${CPU_WORKER_TASKS:-2}
    healthcheck:
      <<: *seldom
      test: [CMD-SHELL, 'celery --broker "$$AIRFLOW__CELERY__BROKER_URL" inspect ping -t 10 -d "cpu@$$(hostname)"']

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: sh /opt/forecasting/infra/one-gpu.sh /var/lib/forecasting/logs/gpu-locks
      python -m forecasting.scheduling.preloaded celery worker --skip-serve-logs --celery-hostname gpu@%h
      --queues gpu --concurrency 1
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    healthcheck:
      <<: *seldom
      test: [CMD-SHELL, 'celery --broker "$$AIRFLOW__CELERY__BROKER_URL" inspect ping -t 10 -d "gpu@$$(hostname)"']

volumes:
  postgres:
  redis:
  seaweedfs:
  mlflow-users:
  logs:
  model-cache:
