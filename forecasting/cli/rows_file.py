"""The file that `backtest --rows` writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.errors import UsageError


def _holds_backtest_rows(path: Path) -> bool:
    try:
        return {"cutoff", "step", "model", "mean"} <= set(pq.read_schema(path).names)
    except (pa.ArrowException, OSError):
        return False


@contextmanager
def writing_rows(path: Path) -> Iterator[Path]:
    """A file that becomes `path` when the block ends well. A path that will not do is refused before any work."""
    if path.suffix.lower() != ".parquet":
        raise UsageError(f"--rows writes a Parquet file. Give it a name such as {path.stem or 'rows'}.parquet.")
    if path.exists() and not _holds_backtest_rows(path):
        raise UsageError(f"{path} exists and holds something else than a backtest's rows. Give --rows another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".forecasting-", dir=path.parent)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file with --rows.") from None
    with scratch as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)
