"""Create the roles <name>_viewer and <name>_operator of a pipeline in Airflow. Roles that exist lose nothing."""

import argparse
import logging

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

from forecasting import settings
from forecasting.pipeline import pipeline_files
from forecasting.scheduling.dag_setup import DAG_KINDS

ADMIN = "admin"

_LONGEST_NAME = 64 - len("_operator")
"""A role's name has at most 64 characters."""

_FORECASTS_MENU = ("can_read", "Plugins")
"""Without it, Airflow's navigation has no Forecasts."""

# Airflow applies these only to the DAGs that the user may read, or for the second list edit.
_TO_VIEW = [
    *(("can_read", part) for part in ("DAG Runs", "DAG Versions", "DAG Warnings", "DAG Dependencies", "DAG Code")),
    *(("can_read", part) for part in ("Task Instances", "Task Logs", "XComs", "HITL Detail")),
]
_TO_OPERATE = [
    ("can_create", "DAG Runs"),
    *(("can_edit", part) for part in ("DAG Runs", "Task Instances", "HITL Detail")),
]

_TO_USE_THE_UI = [
    _FORECASTS_MENU,
    ("can_read", "Website"),
    ("menu_access", "DAGs"),
    *((action, part) for action in ("can_read", "can_edit") for part in ("My Password", "My Profile")),
]


def set_up_admin(password: str) -> None:
    """Create the user `admin`, or give it this password. Airflow's own roles get the Forecasts menu."""
    with get_application_builder() as application:
        security = application.sm
        security.bulk_sync_roles({"role": role, "perms": [_FORECASTS_MENU]} for role in ("Viewer", "User"))
        if not (admin := security.find_user(ADMIN)):
            security.add_user(ADMIN, "Airflow", "Admin", "admin@example.com", security.find_role("Admin"), password)
        elif not security.check_password(ADMIN, password):  # A reset ends the admin's sessions.
            security.reset_password(admin.id, password)
        # FAB only logs a write that failed.
        if not security.check_password(ADMIN, password):
            raise SystemExit(f"Airflow did not store the user '{ADMIN}'. Its reason is in the lines above.")


def roles_of(pipeline: str) -> dict[str, list[tuple[str, str]]]:
    """Each role's permissions, as FAB's action and resource."""
    dags = [f"DAG:{pipeline}_{kind}" for kind in DAG_KINDS]
    viewer = [*_TO_USE_THE_UI, *_TO_VIEW, *(("can_read", dag) for dag in dags)]
    operator = [*viewer, *_TO_OPERATE, *(("can_edit", dag) for dag in dags)]
    return {f"{pipeline}_viewer": viewer, f"{pipeline}_operator": operator}


def main() -> None:
    names = sorted({path.stem for path in pipeline_files(settings.pipelines_folder())})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipelines", nargs="+", choices=names, metavar="PIPELINE")
    chosen = parser.parse_args().pipelines
    if too_long := [name for name in chosen if len(name) > _LONGEST_NAME]:
        parser.error(f"'{too_long[0]}' is too long for a role. Shorten it to {_LONGEST_NAME} characters.")
    roles = {role: permissions for name in chosen for role, permissions in roles_of(name).items()}
    logging.disable(logging.WARNING)  # FAB logs a line for each permission.
    with get_application_builder() as application:
        application.sm.bulk_sync_roles({"role": role, "perms": permissions} for role, permissions in roles.items())
    print(f"The roles {', '.join(roles)} are ready. Give them to people under Security > Users.")


if __name__ == "__main__":
    main()
