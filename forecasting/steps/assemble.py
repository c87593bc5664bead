"""Join the shards' parts of a forecast, or of one of its tables, into one Parquet file."""

from collections.abc import Iterator
from pathlib import Path

from forecasting.checksums import checksum
from forecasting.services.parquet_join import join_parquet
from forecasting.serving.outputs import reconciles
from forecasting.state.parts import encode_part, read_encoded_part
from forecasting.state.run import Run
from forecasting.steps.choose_model import Serving
from forecasting.steps.predict import Predictor


def _parts(run: Run, serving: Serving, output: str, revision: int) -> Iterator[bytes]:
    if output == "totals" and reconciles(run.pipeline):
        yield encode_part(output, Predictor(run, serving).upper_rows())
    for shard in range(serving.dataset.shards):
        yield read_encoded_part(run.store, run.keys.work(serving.id).part(output, shard), output, revision)


def assemble(run: Run, serving: Serving, output: str, revision: int, path: Path) -> str:
    """Write the file, and return its checksum. The shards show only in where its row groups end."""
    with path.open("wb") as file:
        join_parquet(_parts(run, serving, output, revision), file)
    return checksum(path)
