"""The pipeline files from which DAGs are built."""

from pathlib import Path

from forecasting import settings
from forecasting.errors import UsageError
from forecasting.pipeline import Pipeline, load_pipeline, pipeline_files


def poll_schedules(pipeline: Pipeline) -> list[str]:
    return sorted({source.poll for source in pipeline.sources if source.poll})


def _load(path: Path) -> Pipeline:
    if path.suffix == ".yml" and path.with_suffix(".yaml").exists():
        raise UsageError(f"{path}: {path.stem}.yaml has the same name, and is used. Rename one of them.")
    return load_pipeline(path)


def read_pipelines(folder: Path, name: str | None = None) -> tuple[list[Pipeline], list[str]]:
    """The sound pipelines, and a message for each broken file. With `name`, only that one is read."""
    if not folder.is_dir():
        return [], [f"There is no folder {folder}. Set FORECASTING_PIPELINES to that of the pipeline files."]
    pipelines, faults = [], []
    for path in pipeline_files(folder):
        if name in (None, path.stem):
            try:
                pipelines.append(_load(path))
            except Exception as error:  # Whatever is wrong with one file, the others keep their DAGs.
                faults.append(str(error) if isinstance(error, UsageError) else f"{path}: {error!r}")
    return pipelines, faults


def pipeline_name(dag_id: str) -> str:
    return dag_id.rpartition("_")[0]


def pipeline_of(dag_id: str) -> Pipeline:
    """The pipeline of a DAG, as its file is now."""
    pipelines, faults = read_pipelines(settings.pipelines_folder(), pipeline_name(dag_id))
    if not pipelines:
        raise UsageError(faults[0] if faults else f"The pipeline file of {dag_id} is gone. Put it back.")
    return pipelines[0]
