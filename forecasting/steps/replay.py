"""Make a published forecast again from its snapshot and its model, and compare."""

from pathlib import Path
from tempfile import TemporaryDirectory

from forecasting.errors import ForecastingError
from forecasting.services.store import clear, open_store, read_record
from forecasting.state.keys import Keys
from forecasting.state.published import Manifest
from forecasting.steps.flows import Track, untracked
from forecasting.steps.ingest import ingest
from forecasting.steps.predict import predict_shard
from forecasting.steps.publish import Request, assemble
from forecasting.steps.validate import clean_shard


def replay(manifest: Manifest, track: Track = untracked) -> None:
    """Raise unless the forecast comes out the same to the bit. The source is not read, and nothing is published."""
    request = read_record(open_store(), Keys(manifest.pipeline).request(manifest.run), Request)
    if request is None:
        raise ForecastingError(
            f"The inputs of run {manifest.run} are not in this store. They were pruned, or FORECASTING_STORE is wrong."
        )
    run = request.run.model_copy(update={"dry": True})
    dataset = ingest(run, manifest.snapshot, request.serving.dataset.data_schema)
    serving = request.serving.model_copy(update={"dataset": dataset, "replayed": True})
    for shard in track(range(serving.dataset.shards), "Replaying"):
        clean_shard(run, serving.dataset, shard)
        predict_shard(run, serving, shard)
    with TemporaryDirectory() as scratch:
        checksum = assemble(run, serving, manifest.revision, Path(scratch, "forecast.parquet"))
    clear(run.store, run.keys.work(serving.id).folder)
    if checksum != manifest.files[0].sha256:
        raise ForecastingError(
            f"Run {manifest.run} came out differently ({checksum[:12]}, not {manifest.files[0].sha256[:12]}). "
            "A replay is exact only with the same kind of machine and the same package versions."
        )
