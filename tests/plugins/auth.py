"""Airflow's simple login knows no rights per DAG. This one does, as FAB and Keycloak do."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class OneDagPerViewer(SimpleAuthManager):
    """A viewer may read the forecast DAG of the pipeline that has the viewer's name."""

    def is_authorized_dag(self, *, user, details=None, **request):
        own = user.role.upper() == "ADMIN" or details is None or details.id in (None, f"{user.username}_forecast")
        return own and super().is_authorized_dag(user=user, details=details, **request)
