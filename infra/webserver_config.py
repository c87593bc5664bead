"""The settings of Airflow's login. Users and their passwords are in Airflow's database."""

from airflow.configuration import conf
from flask_appbuilder.const import AUTH_DB

AUTH_TYPE = AUTH_DB
SESSION_COOKIE_SECURE = conf.get("api", "base_url").startswith("https://")
WTF_CSRF_TIME_LIMIT = None  # A form lasts as long as its session, as in Airflow's own file.
