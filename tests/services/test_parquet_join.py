import io

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from forecasting.services.parquet_join import join_parquet
from forecasting.state.parts import encode_part


def rows(count, first=0):
    numbers = np.arange(first, first + count)
    return pa.table(
        {
            "store": pa.array([f"é{number // 7:07}" for number in numbers], pa.string()),
            "date": pa.array(numbers, pa.timestamp("ms", "UTC")),
            "mean": np.sqrt(numbers),
            "reason": pa.array([None if number % 3 else "fair" for number in numbers], pa.string()),
        }
    )


def joined(*tables):
    join_parquet((encode_part("totals", table) for table in tables), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("sizes", [(0,), (0, 0), (0, 5, 0, 60_000, 1), (3,) * 40])
def test_joined_files_are_one_file_to_arrow_and_to_duckdb(sizes, tmp_path):
    firsts = np.cumsum([0, *sizes])
    (path := tmp_path / "joined.parquet").write_bytes(joined(*map(rows, sizes, firsts)))
    whole = rows(sum(sizes))
    assert pq.read_table(path).equals(whole) and pq.read_metadata(path).num_rows == len(whole)
    found = duckdb.execute("SELECT store, mean, reason FROM read_parquet(?) WHERE mean > 2", [str(path)]).df()
    expected = whole.to_pandas().query("mean > 2")[["store", "mean", "reason"]].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_one_file_stays_the_same_to_the_bit():
    assert joined(rows(100)) == encode_part("totals", rows(100))


def test_row_groups_keep_the_statistics_by_which_a_reader_finds_a_series():
    metadata = pq.read_metadata(pa.BufferReader(joined(rows(14), rows(14, 14))))
    ranges = [metadata.row_group(group).column(0).statistics for group in range(2)]
    assert [(each.min, each.max) for each in ranges] == [("é0000000", "é0000001"), ("é0000002", "é0000003")]


def test_files_with_other_columns_are_refused():
    with pytest.raises(ValueError, match="different columns"):
        joined(rows(1), rows(1).drop_columns("mean"))
