"""Make a published forecast again from its snapshot and its model, and compare."""

from pathlib import Path
from tempfile import TemporaryDirectory

from forecasting.errors import ForecastingError
from forecasting.services.store import clear, open_store, read_record
from forecasting.state.keys import Keys
from forecasting.state.published import Manifest
from forecasting.state.run import Run
from forecasting.steps.flows import Track, untracked
from forecasting.steps.ingest import ingest
from forecasting.steps.predict import Serving, predict_shard
from forecasting.steps.publish import Request, assemble
from forecasting.steps.validate import clean_shard
from forecasting.versions import upgrades_since


def _code_change(request: Request) -> str | None:
    if not request.versions:
        return "The code has changed since: release 0.1.0 made this forecast, and did not record its libraries."
    upgrades = upgrades_since(request.versions)
    return f"The code has changed since: {', '.join(upgrades)}." if upgrades else None


def _make_again(run: Run, served: Serving, manifest: Manifest, track: Track) -> str:
    """The checksum of the forecast as it comes out now."""
    reading = run.model_copy(update={"as_of": manifest.data_as_of or run.as_of})
    dataset = ingest(reading, manifest.snapshot, served.dataset.data_schema)
    serving = served.model_copy(update={"dataset": dataset, "replayed": True})
    for shard in track(range(dataset.shards), "Replaying"):
        clean_shard(run, dataset, shard)
        predict_shard(run, serving, shard)
    with TemporaryDirectory() as scratch:
        checksum = assemble(run, serving, manifest.revision, Path(scratch, "forecast.parquet"))
    clear(run.store, run.keys.work(serving.id).folder)
    return checksum


def replay(manifest: Manifest, track: Track = untracked) -> str | None:
    """Raise unless the forecast comes out the same to the bit. The source is not read, and nothing is published.

    Returns a sentence on how the code has changed since the forecast was made, if it has.
    """
    request = read_record(open_store(), Keys(manifest.pipeline).request(manifest.run), Request)
    if request is None:
        raise ForecastingError(
            f"The inputs of run {manifest.run} are not in this store. They were pruned, or FORECASTING_STORE is wrong."
        )
    run = request.run.model_copy(update={"dry": True})
    change = _code_change(request)
    try:
        checksum = _make_again(run, request.serving, manifest, track)
    except ForecastingError as error:
        raise type(error)(f"{error} {change or ''}".strip()) from None
    if checksum != manifest.files[0].sha256:
        advice = "A replay is exact only with the same package versions, on the same kind of machine."
        raise ForecastingError(
            f"Run {manifest.run} came out differently ({checksum[:12]}, not {manifest.files[0].sha256[:12]}). "
            f"{change or 'The code has not changed.'} {advice}"
        )
    return change
