"""Whether a pipeline's file is still there and sound."""

from datetime import UTC, datetime
from pathlib import Path

from forecasting import settings
from forecasting.pipeline import Pipeline, load_pipeline, pipeline_files
from forecasting.services.reasons import reason_of
from forecasting.state.health_record import FileSeen, Job, Timetable


def files_in_folder() -> dict[str, Path]:
    """Those from which DAGs are built, by the pipeline's name. Of two with one name, `.yaml` is used."""
    return {path.stem: path for path in reversed(pipeline_files(settings.pipelines_folder()))}


def file_in_folder(name: str) -> Path | None:
    """One of `files_in_folder`, found without a look at the others."""
    return next(filter(Path.is_file, (settings.pipelines_folder() / f"{name}.{end}" for end in ("yaml", "yml"))), None)


def _timetable(pipeline: Pipeline) -> Timetable:
    crons: dict[Job, list[str | None]] = {
        "forecast": [pipeline.schedule.forecast],
        "retrain": [pipeline.schedule.retrain],
        "poll": [source.poll for source in pipeline.sources],
    }
    return Timetable(
        crons={job: tuple(filter(None, given)) for job, given in crons.items() if any(given)},
        timezone=pipeline.timezone or "UTC",
    )


def _read(path: Path) -> dict[str, object]:
    try:
        pipeline = load_pipeline(path)
    except Exception as error:  # Whatever is wrong with one file, the other pipelines are still shown.
        return {"condition": "broken", "fault": reason_of(error)}
    return {"condition": "sound", "fault": "", "timetable": _timetable(pipeline), "notify": pipeline.notify}


def look_at_file(name: str, path: Path | None, last: FileSeen | None) -> FileSeen | None:
    """The file at `path`, else where it was `last` seen, else in the folder of pipelines.

    Where that place does not exist, as on another machine, what was last seen stands.
    """
    now = datetime.now(UTC)
    place = path or (Path(last.path) if last else settings.pipelines_folder() / f"{name}.yaml")
    if path or place.exists():
        found = _read(place)
    elif place.parent.is_dir():
        found = {"condition": "removed", "fault": ""}
    else:
        return last
    before = last or FileSeen(path=str(place), since=now)
    seen = before.model_copy(update=found | {"path": str(place.absolute())})
    unchanged = (seen.condition, seen.timetable) == (before.condition, before.timetable)
    return seen if unchanged else seen.model_copy(update={"since": now})
