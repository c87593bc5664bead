"""Make a published forecast again from its snapshot and its model, and compare."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from forecasting.errors import ForecastingError
from forecasting.services.store import clear, open_store, read_record
from forecasting.serving.outputs import FORECAST, outputs_of
from forecasting.state.keys import Keys
from forecasting.state.published import Manifest
from forecasting.state.run import Run
from forecasting.steps.assemble import assemble
from forecasting.steps.choose_model import Serving
from forecasting.steps.flows import Track, for_each_shard, predict_all, untracked
from forecasting.steps.ingest import ingest
from forecasting.steps.publish import Request
from forecasting.steps.validate import clean_shard
from forecasting.versions import upgrades_since


def _code_change(request: Request) -> str | None:
    if not request.versions:
        return "The code has changed since: release 0.1.0 made this forecast, and did not record its libraries."
    upgrades = upgrades_since(request.versions)
    return f"The code has changed since: {', '.join(upgrades)}." if upgrades else None


def _make_again(run: Run, served: Serving, manifest: Manifest, track: Track) -> dict[str, str]:
    """The checksums of the forecast and its tables as they come out now."""
    reading = run.model_copy(update={"as_of": manifest.data_as_of or run.as_of})
    dataset = ingest(reading, manifest.snapshot, served.dataset.data_schema)
    serving = served.model_copy(update={"dataset": dataset, "replayed": True})
    work = run.keys.work(serving.id).folder
    clear(run.store, work)  # An interrupted replay may have left some.
    for_each_shard(dataset, partial(clean_shard, run, dataset), track, "Cleaning")
    predict_all(run, serving, track)
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "output.parquet")
        checksums = {name: assemble(run, serving, name, manifest.revision, path) for name in outputs_of(run.pipeline)}
    clear(run.store, work)
    return checksums


def replay(manifest: Manifest, track: Track = untracked) -> str | None:
    """Raise unless the forecast and its tables come out the same to the bit. No source is read, and nothing published.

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
        checksums = _make_again(run, request.serving, manifest, track)
    except ForecastingError as error:
        raise type(error)(f"{error} {change or ''}".strip()) from None
    published = {FORECAST: manifest.files[0], **manifest.tables}
    for name, checksum in checksums.items():
        expected = published[name].sha256 if name in published else "none"
        if checksum != expected:
            what = "Run" if name == FORECAST else f"The table '{name}' of run"
            advice = "A replay is exact only with the same package versions, on the same kind of machine."
            raise ForecastingError(
                f"{what} {manifest.run} came out differently ({checksum[:12]}, not {expected[:12]}). "
                f"{change or 'The code has not changed.'} {advice}"
            )
    return change
