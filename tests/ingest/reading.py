"""Rows in, a panel out, by the path that a run takes."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.repairs import count_set_aside
from forecasting.ingest.shards.clean import clean
from forecasting.ingest.shards.split import SHARD_CELLS, Split, split
from forecasting.panel.panel import Panel
from forecasting.panel.panel_file import save_panel
from forecasting.pipeline import parse_pipeline

NAN = float("nan")


@dataclass
class Reading:
    panel: Panel
    repairs: dict
    split: Split

    @property
    def values(self):
        """The first series' target."""
        return self.panel.target[0]

    @property
    def set_aside(self):
        return count_set_aside(self.repairs)

    @property
    def history(self):
        return [str(time).removesuffix(" 00:00:00") for time in self.panel.times[: self.panel.length]]

    @property
    def ahead(self):
        return [str(time).removesuffix(" 00:00:00") for time in self.panel.times[self.panel.length :]]

    @property
    def status(self):
        return dict(zip(self.panel.ids.iloc[:, 0], self.panel.status(), strict=True))


def pipeline_of(**keys):
    return parse_pipeline(
        {"name": "test", "source": "data", "time": "date", "target": "y", "horizon": 2} | keys, "test"
    )


def read(data, *joined, as_of="2026-06-01", shard_cells=SHARD_CELLS, **keys):
    """Each source is a frame (saved as CSV), text, bytes, a path, or a list of those."""
    pipeline = pipeline_of(**{"join": ["more"] * len(joined)} | keys)
    with tempfile.TemporaryDirectory() as folder:
        files = [
            [
                _saved(part, Path(folder, f"file{n}-{m}"))
                for m, part in enumerate(parts if isinstance(parts, list) else [parts])
            ]
            for n, parts in enumerate((data, *joined))
        ]
        found = split(pipeline, files, pd.Timestamp(as_of, tz="UTC").to_pydatetime(), Path(folder), shard_cells)
        cleaned = [clean(pipeline, found.grid, shard) for shard in found.shards]
    panel = Panel.concat([shard.panel for shard in cleaned])
    assert panel.series == found.series
    return Reading(panel, dict(sum((Counter(part.repairs) for part in (found, *cleaned)), Counter())), found)


def _saved(data, path):
    if isinstance(data, Path):
        return RawFile(data, data.name)
    data = data.to_csv(index=False) if isinstance(data, pd.DataFrame) else data
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return RawFile(path, path.name)


def series(dates, values=None, **columns):
    """Rows whose target counts from 1, unless it is given."""
    return pd.DataFrame({"date": dates, "y": np.arange(1, len(dates) + 1) if values is None else values, **columns})


def days(count, start="2024-01-01", freq="D", **options):
    return pd.date_range(start, periods=count, freq=freq, **options)


def shops(names, dates, **columns):
    return pd.concat([series(dates, shop=name, **columns) for name in names], ignore_index=True)


def same(found, expected):
    np.testing.assert_array_equal(found, np.asarray(expected, float), strict=True)


def bytes_of(panel):
    with tempfile.TemporaryDirectory() as folder:
        save_panel(panel, Path(folder, "panel"))
        return Path(folder, "panel").read_bytes()
