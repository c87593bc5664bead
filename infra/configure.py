"""Write the .env of docker-compose.yml, with new secrets. What an existing file holds is kept."""

import argparse
import base64
import secrets
from pathlib import Path

SECRETS = (
    "AIRFLOW_PASSWORD",
    "MLFLOW_PASSWORD",
    "POSTGRES_PASSWORD",
    "REDIS_PASSWORD",
    "SEAWEED_ACCESS_KEY",
    "SEAWEED_SECRET_KEY",
)


def defaults(pipelines: Path, gpu: bool) -> dict[str, str]:
    values = {name: secrets.token_hex(16) for name in SECRETS}
    values |= {name: secrets.token_hex(64) for name in ("SIGNING_KEY", "MLFLOW_SIGNING_KEY")}
    values["FERNET_KEY"] = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    values["PIPELINES_FOLDER"] = f"'{pipelines}'"
    return values | ({"COMPOSE_PROFILES": "gpu", "CPU_WORKER_QUEUES": "default"} if gpu else {})


def main() -> None:
    root = Path(__file__).resolve().parents[1]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pipelines", nargs="?", type=Path, default=root / "pipelines", help="the pipeline files' folder"
    )
    parser.add_argument("--gpu", action="store_true", help="start the NVIDIA worker, and leave the queue `gpu` to it")
    parser.add_argument("--output", type=Path, default=root / ".env")
    options = parser.parse_args()

    options.output.touch(mode=0o600)
    lines = options.output.read_text().splitlines()
    present = {line.partition("=")[0].strip() for line in lines}
    if "PIPELINES_FOLDER" not in present:
        options.pipelines.mkdir(parents=True, exist_ok=True)
    added = {
        name: value for name, value in defaults(options.pipelines.resolve(), options.gpu).items() if name not in present
    }
    options.output.chmod(0o600)
    options.output.write_text("".join(f"{line}\n" for line in [*lines, *map("=".join, added.items())]))
    print(f"{options.output}: {len(added)} settings added. The user is `admin`; the passwords are in that file.")


if __name__ == "__main__":
    main()
