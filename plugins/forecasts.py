"""Adds the Forecasts page to Airflow's UI."""

from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#7d94b3" stroke-width="2" '
    'stroke-linecap="round" stroke-linejoin="round"><path d="M2 18l4-6 4 4 3-5"/>'
    '<path d="M13 11l9-8v13z" fill="#7d94b3" fill-opacity=".3"/></svg>'
)


class Forecasts(AirflowPlugin):
    name = "forecasts"

    # An external view would do, but its frame may open no link to MLflow or to a DAG.
    react_apps = [
        {
            "name": "Forecasts",
            "bundle_url": "forecasting/frame.js",
            "destination": "nav",
            "nav_top_level": True,
            "url_route": "forecasts",
            "icon": f"data:image/svg+xml,{quote(_ICON)}",
        }
    ]

    @property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        """Every Airflow process loads this file, and only the API server asks for the pages."""
        from forecasting.web.app import app

        return [{"name": "Forecasts", "app": app, "url_prefix": "/forecasting"}]
