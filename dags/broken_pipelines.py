"""Shows broken pipeline files as an import error in Airflow. It defines no DAG, so the error stops none."""

from forecasting import settings
from forecasting.errors import UsageError
from forecasting.scheduling.pipeline_folder import read_pipelines

if faults := read_pipelines(settings.pipelines_folder())[1]:
    raise UsageError("\n".join(faults))
